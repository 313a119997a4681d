"""When a nightly run starts."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from resladder.errors import BadInput

LATEST_START_SECONDS = 3600
"""A night that could not start within this long is skipped, not replayed."""
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
_FIELDS: list[tuple[str, int, int, list[str]]] = [
    ("minute", 0, 59, []),
    ("hour", 0, 23, []),
    ("day", 1, 31, []),
    ("month", 1, 12, _MONTHS),
    ("weekday", 0, 6, _DAYS),
]


@dataclass(frozen=True)
class Timetable:
    cron: str
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        if len(self.cron.split()) != len(_FIELDS):
            raise BadInput(
                f"--cron takes five fields (minute, hour, day, month, weekday), not {self.cron!r}"
            )
        for text, (field, low, high, names) in zip(self.cron.split(), _FIELDS, strict=True):
            values = {str(n): n for n in range(low, high + 1)} | {
                f"0{n}": n for n in range(low, 10)
            }
            values |= {name: number for number, name in enumerate(names, low)}
            for item in text.lower().split(","):
                match = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/[1-9]\d*)?", item)
                ends = [values.get(end, -1) for end in match.groups() if end] if match else [-1]
                if ends != sorted(ends) or not all(low <= end <= high for end in ends):
                    raise BadInput(f"--cron: the {field} {item!r} is not within {low}-{high}")
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise BadInput(
                f"--timezone: {self.timezone!r} is not a zone like Europe/Oslo"
            ) from None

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
