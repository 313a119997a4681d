"""Pointing a name at a run, if the gate finds it no worse than the run that has the name."""

from contextlib import suppress
from dataclasses import replace

from resladder.analysis.gate import Refused, judge
from resladder.analysis.pairing import Answers, Pairs
from resladder.errors import BadInput, ResladderError
from resladder.runs.results import Results
from resladder.runs.series import is_night, set_aside
from resladder.runtime.registry import register
from resladder.schema import check_name
from resladder.serving.contenders import Contender, for_the_gate
from resladder.serving.labelled import DataSource
from resladder.store import Store
from resladder.store.names import Move


def promote(
    results: Results, name: str, data: DataSource | None = None, *, force: bool = False
) -> Move:
    """Point `@name` at a run, or raise `Refused` if it is clearly worse than the run there.

    The two are scored on `data`, or else on stored images. With `force` they are not compared.
    """
    store, name, candidate = results.store, check_name(name.removeprefix("@")), Contender(results)
    while True:
        latest = store.names.latest(name)
        if latest and latest.run == results.name:
            return latest.replace(warnings=(*_store_export(candidate), *register(results, latest)))
        move = Move(
            name=name,
            number=latest.number + 1 if latest else 1,
            run=results.name,
            reason="It was forced." if latest else "The name was free.",
            back_to=latest.number if latest else None,
        )
        if latest and not force:
            move = _judged(move, Contender(Results.read(store, latest.run)), candidate, data)
        with suppress(FileExistsError):  # Another run has taken the name, so judge against that.
            return _record(candidate, move)


def go_back(store: Store, name: str) -> Move:
    """Undo the latest move that still stands. A series will not build on the run that it undoes."""
    latest = store.names.require(name.removeprefix("@"))
    if latest.back_to is None:
        raise BadInput(f"@{latest.name} had no run before {latest.run}, so it cannot go back")
    earlier = store.names.read(latest.name, latest.back_to)
    if not store.runs.find(earlier.run):
        raise BadInput(f"@{latest.name} cannot go back to {earlier.run}, which has been removed")
    results, undone = Results.read(store, earlier.run), Results.read(store, latest.run)
    move = Move(
        name=latest.name,
        number=latest.number + 1,
        run=earlier.run,
        reason=f"It went back from {latest.run}.",
        back_to=earlier.back_to,
    )
    try:
        move = _record(Contender(results), move)
    except FileExistsError:
        raise ResladderError(f"@{move.name} moved meanwhile. See `resladder history`") from None
    if is_night(undone):
        set_aside(undone, f"@{move.name} went back from it")
    return move


def _judged(move: Move, live: Contender, candidate: Contender, data: DataSource | None) -> Move:
    """The move with the gate's figures, if the gate lets it through."""
    if live.model.address == candidate.model.address or candidate.only_renames(live):
        return move.replace(reason=f"It has the same model as {live.results.name}.")
    if data is None:
        pairs, origin = for_the_gate(live, candidate)
    else:
        before, after = (
            Answers.of(c.predictor.evaluate(data)["per_image"]) for c in (live, candidate)
        )
        name_of = candidate.naming(live)
        before = replace(before, labels=name_of(before.labels), guesses=name_of(before.guesses))
        pairs, origin = Pairs.between(before, after), str(getattr(data, "source", data))
    holder = f"@{move.name} ({live.results.name})"
    if not len(pairs):
        raise BadInput(
            f"{move.run} cannot be compared with {holder}: no image is at hand that neither "
            "learned from. Give `resladder promote` other images with --data, or pass --force"
        )
    judgement = judge(pairs)
    if judgement.is_worse:
        opening = f"{move.run} is worse than {holder} on {origin}, so the name stays"
        raise Refused("\n  ".join([opening, *judgement.lines()]))
    reason = f"It is not clearly worse than {live.results.name} on {origin}: {judgement.overall}."
    return move.replace(reason=reason, figures=judgement.overall.model_dump(mode="json"))


def _record(contender: Contender, move: Move) -> Move:
    warnings = _store_export(contender)
    move = contender.results.store.names.record(move)
    return move.replace(warnings=(*warnings, *register(contender.results, move)))


def _store_export(contender: Contender) -> list[str]:
    """A server that follows the name has no torch, so the ONNX file must be there first.

    Gives a warning if the model cannot be exported, since the name still works with torch.
    """
    predictor = contender.predictor
    try:
        predictor.store_export()
    except BadInput as error:
        return [f"{contender.results.name} has no ONNX file for `serve` to follow: {error}"]
    return []
