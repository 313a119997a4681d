"""Arguments and options that several commands share."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from resladder.cli.output import warn
from resladder.errors import BadInput

if TYPE_CHECKING:
    from resladder.engines.launch import Target
    from resladder.engines.timetable import Timetable
    from resladder.experiment import Experiment
    from resladder.store.records import Run

DEFAULT_MINUTES = 5
ExperimentName = Annotated[str, Argument(metavar="EXPERIMENT", help="A YAML file, or a recipe.")]
RunName = Annotated[str, Argument(metavar="RUN", help="A run's name.")]
StoreUri = Annotated[
    str | None,
    Option(
        "--store",
        envvar="RESLADDER_STORE",
        metavar="URI",
        help="A folder or s3:// address. The default is ./resladder-store.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would happen, and change nothing.")]
Arm = Annotated[str | None, Option(help="The default is the ensemble, or the best ladder.")]

Source = Annotated[
    str | None, Option("--data", metavar="SOURCE", help="A folder, archive or s3:// address.")
]
Name = Annotated[
    str | None, Option(metavar="RUN", help="The new run's name. The default is dated.")
]
Seed = Annotated[int | None, Option(help="Use this one seed.")]
Length = Annotated[float | None, Option(help="Multiply every training length.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="PATH=VALUE", help="Change a setting, as in solver.rate=0.1."),
]
Fresh = Annotated[bool, Option("--fresh", help="Train again though results exist.")]

AnyEngine = Annotated[Literal["local", "kubernetes", "argo", "kfp"], Option(help="Where to run.")]
ClusterEngine = Annotated[Literal["kubernetes", "argo", "kfp"], Option(help="Where to run.")]
KfpVersion = Annotated[
    str, Option(metavar="X.Y", help="The release of KFP to compile for. The default is 2.15.")
]
Wait = Annotated[bool, Option("--wait", help="Follow a run on a cluster to its end.")]
Token = Annotated[str | None, Option(envvar="KFP_TOKEN", help="A bearer token for that API.")]
Promote = Annotated[
    str | None, Option(metavar="NAME", help="Point @NAME at the model, unless it is worse.")
]


@dataclass(frozen=True)
class Changes:
    """The options that change an experiment."""

    data: Source = None
    seed: Seed = None
    length: Length = None
    settings: Settings = None

    def load(self, experiment: str) -> "Experiment":
        """The word `train` stands for what that command does with --data."""
        from resladder.experiment.loading import load_experiment, parse_settings

        settings = parse_settings(self.settings or ())
        if experiment != "train" or Path(experiment).is_file():
            return load_experiment(
                experiment, data=self.data, seed=self.seed, length=self.length, settings=settings
            )
        from resladder.runs.training import TrainingRequest

        if not self.data:
            raise BadInput("`train` needs its images: pass --data SOURCE")
        minutes = DEFAULT_MINUTES * (1 if self.length is None else self.length)
        return TrainingRequest(
            self.data, minutes, seed=self.seed or 0, settings=settings
        ).experiment()


@dataclass(frozen=True)
class Place:
    """The options that say where on a cluster a run goes."""

    namespace: Annotated[
        str | None, Option(envvar="RESLADDER_NAMESPACE", help="The default is resladder.")
    ] = None
    registry: Annotated[
        str | None, Option(envvar="RESLADDER_REGISTRY", help="Where the images are.")
    ] = None
    tag: Annotated[
        str | None,
        Option(envvar="RESLADDER_TAG", help="The images' tag. The default is this version."),
    ] = None
    host: Annotated[
        str | None, Option(envvar="KFP_HOST", help="The address of Kubeflow Pipelines' API.")
    ] = None
    token: Token = None

    def target(self, engine: str, like: "Run | None" = None) -> "Target":
        """Options left unset are copied from the run `like`, or else take their defaults."""
        from resladder.engines.launch import Target

        given = {key: value for key, value in asdict(self).items() if value}
        return (Target.of(like) if like else Target()).replace(engine=engine, **given)

    def unless_local(self, engine: str, like: "Run | None" = None) -> "Target | None":
        return None if engine == "local" else self.target(engine, like)


@dataclass(frozen=True)
class When:
    """The options of a schedule."""

    cron: Annotated[str | None, Option(metavar='"M H D M W"', help="When to run.")] = None
    timezone: Annotated[str, Option(help="The time zone of --cron.")] = "UTC"

    def timetable(self, engine: str) -> "Timetable | None":
        from resladder.engines.timetable import Timetable

        if self.cron is None:
            return None
        if engine == "kfp" and self.timezone != "UTC":
            warn([f"KFP has no time zones, so this uses {self.timezone}'s offset from UTC today"])
        return Timetable(self.cron, self.timezone)


@dataclass(frozen=True)
class Later(When):
    """The options by which `train` and `learn` leave the start of a run to a cluster."""

    prints: Annotated[
        bool, Option("--compile", help="Print the engine's YAML, and start nothing.")
    ] = False
    kfp_version: KfpVersion = ""

    @property
    def is_asked(self) -> bool:
        return self.prints or self.cron is not None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take one of the dataclasses above. Each of its fields becomes an option."""
    own = signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    flat = [
        each.replace(kind=Parameter.KEYWORD_ONLY)
        for p in own
        for each in (signature(p.annotation).parameters.values() if p.name in groups else [p])
    ]

    @wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    call.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in flat}
    return call
