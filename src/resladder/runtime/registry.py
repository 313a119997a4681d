"""Mirroring a name in MLflow's model registry, for runs with `track: mlflow`."""

from typing import TYPE_CHECKING

from resladder.runs.results import Results
from resladder.runtime.tracking import with_mlflow
from resladder.store.names import Move

if TYPE_CHECKING:
    from mlflow import MlflowClient


def register(results: Results, move: Move) -> list[str]:
    """Make the run a version of the registered model NAME, and give it the alias NAME.

    The name has moved whatever MLflow does, so a failure here is only a warning, which it gives.
    """
    if results.state.run.experiment.get("track") != "mlflow":
        return []
    logged = (record.metrics.get("mlflow_run") for record in results.state.records.values())
    cause: str | None = "the run's report has not been logged"
    if identity := next(filter(None, logged), None):
        cause = with_mlflow(lambda client: _register(client, identity, move))
    again = "Promoting the run again retries it"
    return [f"track: @{move.name} was not set in MLflow: {cause}. {again}"] if cause else []


def _register(client: "MlflowClient", identity: str, move: Move) -> None:
    from mlflow import MlflowException

    try:
        client.create_registered_model(move.name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    versions = client.search_model_versions(f"run_id = '{identity}'")
    version = next((version for version in versions if version.name == move.name), None)
    version = version or client.create_model_version(
        move.name,
        f"{client.get_run(identity).info.artifact_uri}/model",
        identity,
        tags={"resladder.run": move.run},
        description=move.reason,
    )
    client.set_registered_model_alias(move.name, move.name, version.version)
