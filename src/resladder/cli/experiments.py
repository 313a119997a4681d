"""Commands for writing experiments: init, graph and schema."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output

app = Typer()


@app.command()
def init(recipe: Annotated[str, Argument(help="A packaged recipe's name.")] = "demo") -> None:
    """Print a commented experiment to edit."""
    from resladder.experiment import recipes

    print(recipes.text(recipe), end="")


@app.command()
def graph(
    experiment: opt.ExperimentName,
    data: opt.Source = None,
    settings: opt.Settings = None,
    form: Annotated[Literal["tree", "mermaid"], Option("--format")] = "tree",
) -> None:
    """Draw an experiment's stages."""
    from resladder.experiment.plan import make_plan
    from resladder.report.graph import as_mermaid, as_tree

    loaded = opt.Changes(data=data, settings=settings).load(experiment)
    stages = make_plan(
        loaded.replace(data=loaded.data.replace(source=loaded.data.source or "?"))
    ).stages
    output.console().print(as_tree(stages) if form == "tree" else as_mermaid(stages))


@app.command()
def schema() -> None:
    """Print the JSON Schema of experiment files, for an editor."""
    from pydantic import create_model

    from resladder.experiment import Experiment
    from resladder.experiment.sweep import Sweep

    file = create_model("Experiment", __base__=Experiment, sweep=(Sweep | None, None))
    output.print_json(file.model_json_schema())
