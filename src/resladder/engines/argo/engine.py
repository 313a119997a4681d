"""The argo engine. A run is a Workflow, and a schedule is a CronWorkflow."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from hera.workflows import models as argo

from resladder.engines.argo.failures import explained
from resladder.engines.argo.workflow import workflow_spec
from resladder.engines.client import WORKFLOWS, Kind, Missing
from resladder.engines.interface import Phase, Status
from resladder.engines.launch import Launch
from resladder.engines.pods import Document
from resladder.engines.resources import SCHEDULE_POLICY, ResourceEngine, metadata
from resladder.store.records import now

CONTROLLER_PATIENCE = timedelta(seconds=20)
_PHASES: dict[str, Phase] = {"Succeeded": "succeeded", "Failed": "failed", "Error": "failed"}
_REFUSED = re.compile("is invalid|is forbidden")


class Argo(ResourceEngine):
    RUNS = WORKFLOWS
    SCHEDULES = Kind("argoproj.io", "v1alpha1", "cronworkflows")

    def documents(self, launch: Launch) -> list[Document]:
        kind, spec = "Workflow", workflow_spec(launch)
        if timetable := launch.timetable:
            when = {"schedules": [timetable.cron], "timezone": timetable.timezone}
            kind, spec = "CronWorkflow", {**when, **SCHEDULE_POLICY, "workflowSpec": spec}
        about = metadata(launch)
        if launch.request and not (launch.request.name or timetable):
            about["generateName"] = about.pop("name") + "-"  # So it can be submitted many times.
        fields = {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": about}
        typed = getattr(argo, kind).model_validate(fields | {"spec": spec})
        return [typed.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)]

    def timetable(self, spec: Document) -> tuple[str, str]:
        return "; ".join(spec["schedules"]), spec.get("timezone", "")

    def status(self, handle: str) -> Status:
        try:
            workflow = self.namespace.get(self.RUNS, handle)
        except Missing:
            return Status("failed", "its Workflow has been removed")
        status = workflow.get("status", {})
        if "phase" in status:
            # A pod that was refused leaves no trace but this.
            nodes = status.get("nodes", {}).values()
            errors = (n.get("message", "") for n in nodes if n.get("phase") == "Error")
            refusal = next((text for text in errors if _REFUSED.search(text)), "")
            message = explained(refusal) if refusal else status.get("message", "")
            return Status(_PHASES.get(status["phase"], "running"), message)
        if "shutdown" in workflow["spec"]:
            return Status("failed", "it was stopped before it began")
        age = now() - datetime.fromisoformat(workflow["metadata"]["creationTimestamp"])
        unseen = (
            "no controller has picked the Workflow up. Check that Argo Workflows is running, "
            f"and watches the namespace {self.namespace.name}"
        )
        return Status("running", unseen if age > CONTROLLER_PATIENCE else "")

    def stop(self, handle: str) -> None:
        """As `argo stop` does: the pods and their logs stay, and the exit handler runs."""
        with suppress(Missing):
            self.namespace.patch(self.RUNS, handle, {"spec": {"shutdown": "Stop"}})


ENGINE = Argo
