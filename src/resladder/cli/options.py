"""Arguments and options that several commands share."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from resladder.experiment import Experiment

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
Namespace = Annotated[
    str | None, Option(envvar="RESLADDER_NAMESPACE", help="The default is resladder.")
]
Registry = Annotated[str | None, Option(envvar="RESLADDER_REGISTRY", help="Where the images are.")]
Tag = Annotated[
    str | None, Option(envvar="RESLADDER_TAG", help="The images' tag. The default is this version.")
]
Host = Annotated[
    str | None, Option(envvar="KFP_HOST", help="The address of Kubeflow Pipelines' API.")
]
Token = Annotated[str | None, Option(envvar="KFP_TOKEN", help="A bearer token for that API.")]
Wait = Annotated[bool, Option("--wait", help="Follow a run on a cluster to its end.")]
Cron = Annotated[str | None, Option(metavar='"M H D M W"', help="When to run.")]
Timezone = Annotated[str, Option(help="The time zone of --cron.")]


def load(
    experiment: str,
    data: str | None,
    seed: int | None,
    length: float | None,
    settings: list[str] | None,
) -> "Experiment":
    from resladder.experiment.loading import load_experiment, parse_settings

    changes = parse_settings(settings or ())
    return load_experiment(experiment, data=data, seed=seed, length=length, settings=changes)
