"""The command that sets models side by side."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

if TYPE_CHECKING:
    from resladder.analysis.pairing import Pairs
    from resladder.runs.results import Results

app = Typer()


@app.command()
def compare(
    names: Annotated[
        list[str], Argument(metavar="MODEL...", help="Runs, @NAMEs or, with --data, ONNX files.")
    ],
    data: Annotated[
        str | None, Option(metavar="SOURCE", help="Score them on these, not their test splits.")
    ] = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Set models side by side, and compare each with the first on images that both left out."""
    from resladder.runs.results import Results, differing_settings
    from resladder.serving.loading import is_file
    from resladder.store import Store

    if (files := [*filter(is_file, names)]) and not data:
        raise BadInput(f"{files[0]} has no test images of its own. Give --data SOURCE")
    runs = {name: Results.read(Store(store), name) for name in names if name not in files}
    settings = differing_settings([runs[name] for name in names if name in runs])
    paired = _on_source(names, data, store) if data else _on_test_splits([runs[n] for n in names])
    differences = [
        (name, pairs.difference() if len(pairs) else None)
        for name, pairs in zip(names[1:], paired, strict=True)
    ]
    if as_json:
        arms = {run.name: run.document()["arms"] for run in runs.values()}
        found = [
            {"model": name, "against": names[0], **(d.model_dump() if d else {"images": 0})}
            for name, d in differences
        ]
        output.print_json({"runs": names, "settings": settings, "arms": arms, "differences": found})
        return
    if heads := [name for name in names if name in runs]:
        rows = [[path, *values] for path, values in settings.items()]
        output.print_table(["", *heads], [*rows, *_figures([runs[name] for name in heads])])
        print()
    for name, difference in differences:
        said = difference or "no image is at hand that both left out. Give --data SOURCE"
        print(f"{name} against {names[0]}: {said}")
    arms_of_all = [arm for run in runs.values() for arm in run.arms.values()]
    if len({sets for run in runs.values() for sets in _test_sets(run)}) > 1:
        print("The table's figures are from different test images, so go by the paired ones.")
    if len(devices := {device for arm in arms_of_all for device in arm.devices}) > 1:
        output.warn([f"the times come from different devices: {'; '.join(sorted(devices))}"])


def _on_source(names: Sequence[str], data: str, store: str | None) -> list["Pairs"]:
    from resladder.analysis.pairing import Answers, Pairs
    from resladder.serving.loading import load_model

    scored = [load_model(name, store=store).evaluate(data) for name in names]
    output.warn(
        f"{n}: {w}" for n, each in zip(names, scored, strict=True) for w in each["warnings"]
    )
    first, *others = (Answers.of(each["per_image"]) for each in scored)
    return [Pairs.between(first, other) for other in others]


def _on_test_splits(runs: Sequence["Results"]) -> list["Pairs"]:
    from resladder.analysis.pairing import Pairs
    from resladder.serving.contenders import Contender, on_both_test_splits

    first, *others = map(Contender, runs)
    return [
        on_both_test_splits(first, other)
        if first.results.has_model and other.results.has_model
        else Pairs.none()
        for other in others
    ]


def _test_sets(run: "Results") -> set[object]:
    scored = (r.metrics for r in run.state.records.values() if r.stage.kind == "evaluate")
    return {(found.get("test_set"), found["images"]) for found in scored if found.get("images")}


def _figures(runs: Sequence["Results"]) -> Iterator[list[object]]:
    """The table's rows: each arm's figures in each run."""
    from resladder.analysis.verdict import accuracy
    from resladder.report.tables import percent

    for name in dict.fromkeys(name for run in runs for name in run.arms):
        each = [run.arms.get(name) for run in runs]
        for basis in dict.fromkeys(arm.top1_from for arm in each if arm):
            alike = (accuracy(arm) if arm and arm.top1_from == basis else None for arm in each)
            yield [f"{name}: {basis} top-1", *alike]
        if any(val := [arm.val_top1 if arm else None for arm in each]):
            yield [f"{name}: val top-1", *map(percent, val)]
        yield [f"{name}: training", *(arm and output.seconds(arm.train_seconds) for arm in each)]
        if any(over_top := [arm and arm.speed_up for arm in each]):
            yield [f"{name}: speed-up", *over_top]
        if any(single := [arm and arm.speed_up_single for arm in each]):
            yield [f"{name}: over the best single size", *single]
