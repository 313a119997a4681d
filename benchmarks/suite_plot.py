"""Accuracy against time for each set, from the results that `suite.py` kept. It needs matplotlib.

    python benchmarks/suite_plot.py benchmarks/suite-results.jsonl docs/suite.png

It also prints them as a table. A point is the mean over the seeds.
"""

import math
import sys

from contest import Tally
from matplotlib.figure import Figure

from resladder.report.charts import COLOURS

ROUTES = {
    "ours": "resladder train",
    "probe": "linear probe",
    "timm": "timm loop",
    "fastai": "fastai",
    "autogluon": "AutoGluon",
}
COLUMNS = 4


def main(results: str, picture: str) -> None:
    tally = Tally.read(results)
    sets = sorted({name for name, _, _ in tally.means()})
    rows = math.ceil((len(sets) + 1) / COLUMNS)
    figure = Figure((2.7 * COLUMNS, 2.4 * rows), layout="constrained")
    panels = figure.subplots(rows, COLUMNS).flatten()
    for name, panel in zip(sets, panels, strict=False):
        for (route, label), colour, marker in zip(ROUTES.items(), COLOURS, "os^Dv", strict=False):
            points = tally.curve(name, route)
            minutes, percents = [s / 60 for s, _ in points], [100 * f for _, f in points]
            panel.plot(minutes, percents, marker=marker, color=colour, label=label)
        panel.set(title=name, xscale="log", xlim=(0.35, 13), xlabel="minutes")
        panel.set_xticks([0.5, 1, 2, 5, 10], ["0.5", "1", "2", "5", "10"])
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    for panel in panels[len(sets) :]:
        panel.axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.supylabel("test top-1, %")
    figure.savefig(picture, dpi=110)
    tally.show("set", "budget", "route")


if __name__ == "__main__":
    main(*sys.argv[1:])
