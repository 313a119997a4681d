"""What the three cluster engines have in common."""

from dataclasses import dataclass
from importlib import import_module
from typing import Literal, NamedTuple, Protocol

from resladder.engines.launch import Launch, Target
from resladder.engines.pods import Document
from resladder.extras import naming_extras

Phase = Literal["running", "succeeded", "failed"]


class Status(NamedTuple):
    phase: Phase
    message: str = ""
    """What the engine itself says about the run."""


@dataclass(frozen=True)
class Schedule:
    name: str
    cron: str
    timezone: str
    suspended: bool


class Engine(Protocol):
    """A handle names the engine's own object for a run: a Job, a Workflow or a KFP run."""

    def documents(self, launch: Launch) -> list[Document]:
        """What the engine is sent. Making them contacts nothing."""

    def start(self, launch: Launch) -> str:
        """Gives the handle."""

    def status(self, handle: str) -> Status: ...

    def stop(self, handle: str) -> None: ...

    def schedule(self, launch: Launch) -> None:
        """Create the schedule, or replace the one of the same name."""

    def schedules(self) -> list[Schedule]: ...

    def suspend(self, name: str, *, suspended: bool) -> None: ...

    def unschedule(self, name: str) -> None: ...


def open_engine(target: Target) -> Engine:
    with naming_extras():
        module = import_module(f"{__package__}.{target.engine}.engine")
    engine: Engine = module.ENGINE(target)
    return engine
