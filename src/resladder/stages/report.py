"""The report stage: a run's results as one page, as JSON and as CSV."""

import json

import yaml

from resladder.analysis.comparison import compare
from resladder.experiment.specs import ReportSpec
from resladder.report.page import ReportPage
from resladder.runtime.context import Context, Outcome
from resladder.runtime.tracking import track


def run(spec: ReportSpec, context: Context) -> Outcome:
    state = context.store.runs.state(context.run)
    comparison = compare(state)
    reproducible = state.run.experiment.get("arms") and not state.run.parent
    page = ReportPage(
        title=spec.title,
        run=context.run,
        command="resladder run experiment.yaml --fresh" if reproducible else "",
        experiment=yaml.safe_dump(
            state.run.experiment, sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
        trials=spec.trials,
        comparison=comparison,
        records={name: r for name, r in state.records.items() if name in spec.inputs},
        artifacts=context.inputs,
    )
    document = {"format": 2, "title": spec.title, **comparison.model_dump(mode="json")}
    files = {
        "report.html": page.html(),
        "experiment.yaml": page.experiment,
        "report.json": json.dumps(document, indent=1),
        **page.csv_files,
    }
    for name, text in files.items():
        (context.out / name).write_bytes(text.encode())
    metrics = {"verdict": comparison.verdict, "answer": comparison.answer}
    if state.run.experiment.get("track") == "mlflow":
        return Outcome(metrics | track(page, state.run, context))
    return Outcome(metrics)
