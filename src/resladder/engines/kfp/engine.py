"""The kfp engine. A run is a pipeline run, and a schedule is a recurring run."""

import json

from resladder.engines.interface import Phase, Schedule, Status
from resladder.engines.kfp.pipeline import OLDEST, Version, parse_version, pipeline_specs
from resladder.engines.kfp.server import Server
from resladder.engines.launch import Launch, Target
from resladder.engines.pods import Document
from resladder.errors import BadInput
from resladder.store.records import now

_PHASES: dict[str, Phase] = {"SUCCEEDED": "succeeded", "FAILED": "failed", "CANCELED": "failed"}
_ORPHANS: Version = (2, 16)
"""The first release that can delete a recurring run and leave the runs that it started."""
_OUTPUT_ONLY = {"recurring_run_id", "created_at", "updated_at", "status", "error", "namespace"}


class Kubeflow:
    def __init__(self, target: Target) -> None:
        self.server = Server(target)
        self.version = parse_version(target.kfp_version)
        if target.kfp_version and not (self.version and self.version >= OLDEST):
            raise BadInput(f"--kfp-version: give 2.15 or later, not {target.kfp_version!r}")

    def documents(self, launch: Launch) -> list[Document]:
        """The pipeline spec and its platform spec, or the request that makes a recurring run."""
        version = self.version or OLDEST
        return (
            [_request(launch, version)] if launch.timetable else [*pipeline_specs(launch, version)]
        )

    def start(self, launch: Launch) -> str:
        return str(self.server.call("run", "create_run", run=self._body(launch))["run_id"])

    def status(self, handle: str) -> Status:
        run = self.server.call("run", "get_run", run_id=handle)
        message = run.get("error", {}).get("message", "")
        return Status(_PHASES.get(run.get("state", ""), "running"), message)

    def stop(self, handle: str) -> None:
        self.server.call("run", "terminate_run", run_id=handle)

    def schedule(self, launch: Launch) -> None:
        old = [each for each in self._recurring() if each["display_name"] == launch.series]
        mode = "DISABLE" if any(map(_is_suspended, old)) else "ENABLE"
        self._replace(old, self._body(launch) | {"mode": mode})

    def schedules(self) -> list[Schedule]:
        return [
            Schedule(
                each["display_name"], cron["cron"].partition(" ")[2], "UTC", _is_suspended(each)
            )
            for each in self._recurring()
            if (cron := each.get("trigger", {}).get("cron_schedule"))
        ]

    def suspend(self, name: str, *, suspended: bool) -> None:
        old = self._named(name)
        if suspended:
            self._call("disable_recurring_run", recurring_run_id=old["recurring_run_id"])
        elif _is_suspended(old):
            # Enabling it would start the latest missed run at once. A copy has missed none.
            copy = {key: value for key, value in old.items() if key not in _OUTPUT_ONLY}
            self._replace([old], copy | {"mode": "ENABLE"})

    def unschedule(self, name: str) -> None:
        self._replace([self._named(name)], None)

    def _body(self, launch: Launch) -> Document:
        body = _request(launch, self.version or self.server.version)
        return body | {"experiment_id": self.server.experiment}

    def _replace(self, old: list[Document], new: Document | None) -> None:
        """KFP cannot edit a recurring run. The old ones go only once the new one stands."""
        can_orphan = self.server.version >= _ORPHANS
        if not can_orphan and any(map(self._has_active_run, old)):
            raise BadInput(
                f"a run of {old[0]['display_name']!r} is in progress, and KFP before 2.16 would "
                "delete it with the old schedule. Wait for it or cancel it, then try again"
            )
        if new:
            self._call("create_recurring_run", recurring_run=new)
        policy = {"propagation_policy": "ORPHAN"} if can_orphan else {}
        for each in old:
            self._call("delete_recurring_run", recurring_run_id=each["recurring_run_id"], **policy)

    def _has_active_run(self, recurring: Document) -> bool:
        own = {"key": "recurring_run_id", "operation": "EQUALS"}
        own["string_value"] = recurring["recurring_run_id"]
        latest = self.server.call(
            "run",
            "list_runs",
            experiment_id=self.server.experiment,
            filter=json.dumps({"predicates": [own]}),
            sort_by="created_at desc",
            page_size=1,
        )
        return any(run.get("state") not in _PHASES for run in latest.get("runs", ()))

    def _recurring(self) -> list[Document]:
        found, token, experiment = list[Document](), "", self.server.experiment
        while True:
            page = self._call(
                "list_recurring_runs", page_token=token, page_size=100, experiment_id=experiment
            )
            found += page.get("recurringRuns", ())
            if not (token := page.get("next_page_token", "")):
                return found

    def _named(self, name: str) -> Document:
        for each in self._recurring():
            if each["display_name"] == name:
                return each
        raise BadInput(f"there is no schedule {name!r}. See `resladder schedule --list`")

    def _call(self, method: str, **arguments: object) -> Document:
        return self.server.call("recurring_run", method, **arguments)


ENGINE = Kubeflow


def _is_suspended(recurring: Document) -> bool:
    return recurring.get("status") == "DISABLED"


def _request(launch: Launch, version: Version) -> Document:
    """The body that creates a run or, with a timetable, a recurring run."""
    pipeline, platform = pipeline_specs(launch, version)
    body: Document = {"display_name": launch.series if launch.timetable else launch.run.name}
    if account := launch.cluster.service_account:
        body["service_account"] = account
    if launch.timetable:
        cron = f"0 {launch.timetable.in_utc(now())}"  # KFP's first field is the second.
        body["trigger"] = {"cron_schedule": {"cron": cron}}
        body |= {"max_concurrency": "1", "no_catchup": True, "mode": "ENABLE"}
    specs = {"pipeline_spec": pipeline, "platform_spec": platform}
    return body | {"runtime_config": {"parameters": {}}, "pipeline_spec": specs}
