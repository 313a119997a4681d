"""Tables of text that the console, the report and a notebook share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from resladder.analysis.result import ArmResult
from resladder.analysis.speedup import SpeedUp
from resladder.analysis.verdict import accuracy


class Table(NamedTuple):
    heads: list[str]
    rows: list[list[str]]


def percent(share: float | None, digits: int = 2) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.1f} s"


def accuracies(arms: Sequence[ArmResult]) -> Table:
    """Each arm's accuracy, at its end and on the way. Every head names its split."""
    return _table(
        {
            "arm": arm.name,
            "kind": arm.kind,
            f"{arm.top1_from} top-1": accuracy(arm),
            f"{arm.split} balanced": _share(arm.balanced_accuracy),
            f"{arm.split} mAP": _share(arm.mean_average_precision),
            "val top-1": _share(arm.val_top1),
            f"{arm.rungs_split} top-1 after each rung": _path(
                [f"{size} px {top1:.1%}" for size, top1 in arm.rungs.items()]
            ),
            f"{arm.split} top-1 after each batch": _path([f"{t:.1%}" for t in arm.after_batch]),
        }
        for arm in arms
    )


def times(arms: Sequence[ArmResult], *, with_overheads: bool = False) -> Table:
    return _table(
        {
            "arm": arm.name,
            "priced": seconds(arm.priced_seconds),
            "training, by the clock": seconds(arm.train_seconds),
            "FLOPs": f"{arm.flops:.2e}" if arm.flops else "",
            "start-up": seconds(arm.setup_seconds) if with_overheads else "",
            "evaluation": seconds(arm.eval_seconds) if with_overheads else "",
        }
        for arm in arms
    )


def speed_ups(arms: Sequence[ArmResult]) -> Table:
    def row(arm: ArmResult, rival: str, found: SpeedUp) -> dict[str, str]:
        speed = f"speed to its {arm.split} top-1"
        return {"ladder": arm.name, "against": rival, "answer": found.answer, speed: str(found)}

    rows = []
    for arm in arms:
        if arm.speed_up:
            rows.append(row(arm, "its top size", arm.speed_up))
        if single := arm.speed_up_single:
            rows.append(row(arm, f"the best single size ({single.rival})", single))
    return _table(rows)


def retention(arms: Sequence[ArmResult]) -> Table:
    """What the latest batch did to the accuracy on old images and on its own."""
    return _table(
        {
            "arm": arm.name,
            "images": age,
            "top-1 before": percent(arm.retention[age]["before"]),
            "top-1 after": percent(arm.retention[age]["after"]),
            "scored on": arm.retention["split"],
        }
        for arm in arms
        if arm.retention
        for age in ("old", "new")
    )


def _table(records: Iterable[Mapping[str, str]]) -> Table:
    """A column that is empty in every row is left out."""
    records = list(records)
    heads = list(dict.fromkeys(head for record in records for head in record))
    heads = [head for head in heads if any(record.get(head) for record in records)]
    return Table(heads, [[record.get(head, "") for head in heads] for record in records])


def _share(share: float | None) -> str:
    return "" if share is None else percent(share)


def _path(steps: Sequence[str]) -> str:
    return " → ".join(steps) if len(steps) > 1 else ""
