"""When a scheduled run starts."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import CroniterError, croniter

from resladder.errors import BadInput

LATEST_START_SECONDS = 3600
"""A run that could not start within this long is skipped, not replayed."""
_DAY = 24 * 3600
_STANDARD_ITEM = re.compile(r"(?:\*|(\d+|[a-z]{3})(?:-(\d+|[a-z]{3}))?)(?:/\d+)?")


@dataclass(frozen=True)
class Timetable:
    cron: str
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        if len(self.cron.split()) != 5:
            raise BadInput(
                f"--cron takes five fields (minute, hour, day, month, weekday), not {self.cron!r}"
            )
        try:
            croniter(self.cron).get_next()
        except CroniterError as error:
            raise BadInput(f"--cron: {self.cron!r} is not valid: {error}") from None
        for field, text in enumerate(self.cron.lower().split()):
            for item in (item for item in text.split(",") if not _is_standard(item, field)):
                raise BadInput(
                    f"--cron: the engines do not take {item!r}. "
                    "Use numbers, names, rising ranges and steps, with 0 for Sunday"
                )
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise BadInput(
                f"--timezone: {self.timezone!r} is not a zone like Europe/Oslo"
            ) from None

    @property
    def deadline_seconds(self) -> int:
        """The shortest time between two starts, or a day if that is longer."""
        times = croniter(self.cron, datetime(2024, 1, 1, tzinfo=UTC))
        starts = [times.get_next(float) for _ in range(12)]
        return max(_DAY, int(min(later - start for start, later in pairwise(starts))))

    def in_utc(self, today: datetime) -> str:
        """The same times of day in UTC, at today's offset, for an engine that has no time zones."""
        zone = ZoneInfo(self.timezone)
        if not today.astimezone(zone).utcoffset():
            return self.cron
        minute, hour, *days = self.cron.split()
        if minute.isdecimal() and hour.isdecimal():
            local = today.astimezone(zone).replace(hour=int(hour), minute=int(minute))
            utc = local.astimezone(UTC)
            if utc.date() == local.date() or days == ["*"] * 3:
                return " ".join([str(utc.minute), str(utc.hour), *days])
        raise BadInput(
            f"Kubeflow Pipelines has no time zones, and {self.cron!r} in {self.timezone} has no "
            "simple equal in UTC. Write --cron in UTC"
        )


def _is_standard(item: str, field: int) -> bool:
    """croniter also takes L, W, #, ranges that wrap round and 7 for Sunday. Go's cron does not."""
    match = _STANDARD_ITEM.fullmatch(item)
    if not match:
        return False
    ends = [end for end in match.groups() if end]
    if field == 4 and any(end.isdecimal() and int(end) > 6 for end in ends):
        return False
    alone = (" ".join(end if n == field else "*" for n in range(5)) for end in ends)
    numbers = [croniter.expand(expression)[0][field] for expression in alone]
    return numbers == sorted(numbers)
