"""The kfp engine: a Kubeflow pipeline with one task a stage. Nightly, it is a recurring run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from kfp import Client, compiler, dsl, kubernetes
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from resladder.engines.components import check_component, open_component, stage_component
from resladder.engines.interface import Phase, Schedule
from resladder.engines.launch import OPEN, Document, Launch, Target, Task, literal
from resladder.engines.pods import S3_KEYS, TASK_LABEL, USER
from resladder.engines.timetable import Timetable
from resladder.errors import BadInput, ClusterError
from resladder.store.records import now

_EXPERIMENT = "resladder"
_PHASES: dict[str, Phase] = {"SUCCEEDED": "succeeded", "FAILED": "failed", "CANCELED": "failed"}


class Kubeflow:
    def __init__(self, target: Target) -> None:
        self.target = target

    def documents(self, launch: Launch, timetable: Timetable | None = None) -> list[Document]:
        """The pipeline spec and its platform spec, or the request that makes a recurring run."""
        with _package(launch) as path:
            pipeline, platform = yaml.safe_load_all(Path(path).read_bytes())
        if timetable is None:
            return [pipeline, platform]
        recurring = {
            "display_name": launch.series,
            "trigger": {"cron_schedule": {"cron": _six_fields(timetable)}},
            "max_concurrency": "1",
            "no_catchup": True,
            "mode": "ENABLE",
            "pipeline_spec": {"pipeline_spec": pipeline, "platform_spec": platform},
        }
        return [recurring]

    def start(self, launch: Launch) -> str:
        with _package(launch) as path, self._calling("start the run") as client:
            started = client.run_pipeline(
                self._experiment,
                launch.run.name,
                path,
                enable_caching=False,
                service_account=launch.cluster.service_account,
            )
        return str(started.run_id)

    def phase(self, handle: str) -> Phase:
        with self._calling("read the run") as client:
            return _PHASES.get(client.get_run(handle).state, "running")

    def stop(self, handle: str) -> None:
        with self._calling("stop the run") as client:
            client.terminate_run(handle)

    def pod_selectors(self, handle: str) -> list[str]:
        return [f"pipeline/runid={handle}"]

    def schedule(self, launch: Launch, timetable: Timetable) -> None:
        """KFP cannot edit a recurring run. The old one goes only once the new one stands."""
        cron = _six_fields(timetable)
        old = [run for run in self._recurring() if run.display_name == launch.series]
        with _package(launch) as path, self._calling("create the schedule") as client:
            client.create_recurring_run(
                self._experiment,
                launch.series,
                cron_expression=cron,
                max_concurrency=1,
                no_catchup=True,
                pipeline_package_path=path,
                enabled=all(run.status != "DISABLED" for run in old),
                enable_caching=False,
                service_account=launch.cluster.service_account,
            )
            for run in old:
                client.delete_recurring_run(run.recurring_run_id)

    def schedules(self) -> list[Schedule]:
        return [
            Schedule(run.display_name, cron.cron.partition(" ")[2], "UTC", run.status == "DISABLED")
            for run in self._recurring()
            if (cron := run.trigger.cron_schedule)
        ]

    def suspend(self, name: str, *, suspended: bool) -> None:
        with self._calling("change the schedule") as client:
            change = client.disable_recurring_run if suspended else client.enable_recurring_run
            change(self._recurring_id(name))

    def unschedule(self, name: str) -> None:
        with self._calling("remove the schedule") as client:
            client.delete_recurring_run(self._recurring_id(name))

    def _recurring(self) -> list[Any]:
        runs, token = list[Any](), ""
        with self._calling("list schedules") as client:
            while True:
                page = client.list_recurring_runs(token, 100, experiment_id=self._experiment)
                runs += page.recurring_runs or []
                if not (token := page.next_page_token):
                    return runs

    def _recurring_id(self, name: str) -> str:
        for run in self._recurring():
            if run.display_name == name:
                return str(run.recurring_run_id)
        raise BadInput(f"there is no schedule {name!r}. See `resladder schedule --list`")

    @cached_property
    def _experiment(self) -> str:
        """KFP's folder for our runs. Only a multi-user installation takes a namespace."""
        with self._calling("open the experiment") as client:
            is_shared = client.get_kfp_healthz(sleep_duration=0).multi_user
            namespace = self.target.namespace if is_shared else None
            return str(client.create_experiment(_EXPERIMENT, namespace=namespace).experiment_id)

    @cached_property
    def _client(self) -> Any:
        if not self.target.host:
            raise BadInput("the kfp engine needs its API's address: pass --host, or set KFP_HOST")
        token = self.target.token or None
        return Client(self.target.host, namespace=self.target.namespace, existing_token=token)

    @contextmanager
    def _calling(self, action: str) -> Iterator[Any]:
        failed = f"cannot {action} at {self.target.host}"
        try:
            with redirect_stdout(sys.stderr):  # The client prints links.
                yield self._client
        except HTTPError as error:
            raise ClusterError(f"{failed}: {error}") from error
        except TimeoutError as error:  # The client's health check hides the status that it got.
            raise ClusterError(f"{failed}: {error} Check --token and --host") from error
        except ApiException as error:
            advice = ". Check --token" if error.status in (401, 403) else ""
            fault = BadInput if 400 <= error.status < 500 else ClusterError
            raise fault(f"{failed}: {error.reason} {error.body or ''}{advice}") from None


ENGINE = Kubeflow


def _six_fields(timetable: Timetable) -> str:
    return f"0 {timetable.in_utc(now())}"


@contextmanager
def _package(launch: Launch) -> Iterator[str]:
    with TemporaryDirectory(prefix="resladder-") as folder:
        path = f"{folder}/pipeline.yaml"
        compiler.Compiler().compile(dsl.pipeline(name=launch.title)(_pipeline(launch)), path)
        yield path


def _pipeline(launch: Launch) -> Any:
    component = cache(stage_component)

    def stages():  # type: ignore[no-untyped-def]  # KFP takes any annotation for an output.
        run = literal(launch.run.name)
        if launch.opening:
            task = launch.light_task(OPEN, f"--opening={launch.opening_json()}")
            opener = open_component(task.image, task.arguments)(uid=dsl.PIPELINE_JOB_ID_PLACEHOLDER)
            run = _place(opener, task, launch).outputs["run"]
        nodes: dict[str, Any] = {}
        for stage in launch.run.to_run:
            task = launch.stage_task(stage, "")
            artifacts = {
                role: nodes[name].outputs["result"]
                for role, name in stage.inputs.items()
                if name in nodes and stage.kind not in ("dataset", "report")
            }
            node = component(stage.kind, task.image)(
                store=literal(launch.store), run=run, stage=literal(stage.name), **artifacts
            )
            node.after(*(nodes[name] for name in stage.upstream if name in nodes))
            nodes[stage.name] = _place(node, task, launch)
        if launch.series:
            task = launch.check_task()
            _place(check_component(task.image, task.arguments)().after(node), task, launch)

    return stages


def _place(node: Any, task: Task, launch: Launch) -> Any:
    pod = task.pod
    node.set_display_name(task.name).set_caching_options(False)
    node.set_cpu_request(pod.cpu).set_memory_request(pod.memory).set_memory_limit(pod.memory)
    node.set_retry(pod.retries, backoff_duration="10s", policy="Always")
    if pod.gpus:
        node.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(pod.gpus)
    for name, value in task.environment.items():
        node.set_env_variable(name, value)
    kubernetes.add_pod_label(node, TASK_LABEL, task.name)
    kubernetes.set_security_context(node, USER, USER, run_as_non_root=True)
    keys = {key: key for key in S3_KEYS}
    kubernetes.use_secret_as_env(node, launch.cluster.secret, keys, optional=True)
    for key, value in pod.node_selector.items():
        kubernetes.add_node_selector(node, key, value)
    for toleration in pod.tolerations:
        kubernetes.add_toleration(node, **toleration.model_dump())
    if pod.pull_secrets:
        kubernetes.set_image_pull_secrets(node, list(pod.pull_secrets))
    if pod.shared_memory:
        kubernetes.empty_dir_mount(node, "shared-memory", "/dev/shm", "Memory", pod.shared_memory)
    if pod.timeout_seconds:
        kubernetes.set_timeout(node, pod.timeout_seconds)
    return node
