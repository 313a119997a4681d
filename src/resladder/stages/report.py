"""The report stage: the comparison of the arms, as one page and as JSON."""

import json

import yaml

from resladder.analysis.comparison import compare
from resladder.experiment.specs import ReportSpec
from resladder.report.page import ReportPage
from resladder.stages.context import Context, Outcome


def run(spec: ReportSpec, context: Context) -> Outcome:
    state = context.store.runs.state(context.run)
    records = {name: record for name, record in state.records.items() if name in context.inputs}
    comparison = compare(spec.trials, records)
    reproducible = state.run.experiment and not state.run.parent
    page = ReportPage(
        title=spec.title,
        command="resladder run experiment.yaml --fresh" if reproducible else "",
        experiment=yaml.safe_dump(
            state.run.experiment, sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
        trials=spec.trials,
        comparison=comparison,
        records=records,
        artifacts=context.inputs,
    )
    (context.out / "report.html").write_text(page.html(), encoding="utf-8")
    (context.out / "experiment.yaml").write_text(page.experiment, encoding="utf-8")
    document = {"format": 1, "title": spec.title, **comparison.model_dump(mode="json")}
    (context.out / "report.json").write_text(json.dumps(document, indent=1))
    return Outcome({"verdict": comparison.verdict})
