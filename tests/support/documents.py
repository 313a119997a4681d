"""Carry out compiled Argo and KFP documents without their controllers, and by their rules.

Each task's own command starts as a process, with its arguments resolved as its engine would.
Nothing is retried. Both runners take a `start` in place of `start_process`.
"""

import json
import os
import re
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import mkdtemp

from resladder.cli.application import app
from resladder.errors import ResladderError
from support.experiments import COMMAND

LONGEST_ARGUMENT = 128 * 1024
_ONE_AT_A_TIME = threading.Lock()
_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class TaskFailed(Exception):
    pass


def start_process(arguments, variables):
    environment = os.environ | variables
    ended = subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True, text=True)
    if ended.returncode:
        raise TaskFailed(ended.stderr)


def start_here(arguments, _variables):
    """Runs one task at a time in this process, which saves importing torch for each."""
    with _ONE_AT_A_TIME:
        try:
            app(arguments, standalone_mode=False)
        except ResladderError as error:
            raise TaskFailed(str(error)) from error


def _start(start, container, arguments):
    assert container["command"] == ["resladder"]
    assert not any("$(" in argument for argument in arguments), "Kubernetes would expand it"
    assert all(len(argument.encode()) < LONGEST_ARGUMENT for argument in arguments)
    variables = {v["name"]: v.get("value", "127.0.0.1") for v in container.get("env", ())}
    start(arguments, {"RESLADDER_NODE_ADDRESS": "127.0.0.1"} | variables)


def _fill(text, values):
    """A placeholder that the engine does not know raises `KeyError`."""
    return re.sub(r"\{\{(.*?)\}\}", lambda match: values[match[1]], text)


def _holds(when, values):
    """The one form of condition that our Workflows have."""
    if not when:
        return True
    variable, text = re.fullmatch(r"\{\{=(\S+) contains '(.*)'\}\}", when).groups()
    return text in values[variable.replace("['", ".").replace("']", "")]


def _run_dag(needs, run_task):
    """Tasks that are ready run side by side. After a failure, those that can still run do."""
    assert all(name in needs for names in needs.values() for name in names), "an unknown task"
    order, failures = TopologicalSorter(needs), []
    order.prepare()
    with ThreadPoolExecutor(8) as pool:
        while ready := order.get_ready():
            for name, future in [(name, pool.submit(run_task, name)) for name in ready]:
                try:
                    future.result()
                    order.done(name)
                except TaskFailed as failure:
                    failures.append(failure)
    if failures:
        raise failures[0]


def run_workflow(spec, name, start=start_process):
    assert len(spec["templates"]) <= 200, "Argo 4 takes 200 templates"
    assert len(json.dumps(spec)) < 2**20, "Argo keeps a Workflow within 1 MiB"
    templates = {template["name"]: template for template in spec["templates"]}
    assert len(templates) == len(spec["templates"])
    workflow, failed = {"workflow.name": name, "workflow.uid": str(uuid.uuid4())}, []
    workflow["workflow.duration"] = "1.5"

    def run(task, template, given):
        """A template sees only its own inputs and the workflow's variables. Gives its outputs."""
        declared = {p["name"] for p in template.get("inputs", {}).get("parameters", ())}
        assert declared == given.keys()
        scope = workflow | {f"inputs.parameters.{key}": value for key, value in given.items()}
        if "dag" in template:
            return run_dag(template["dag"], scope)
        if template.get("daemon"):
            return {}
        labels = template["metadata"]["labels"].values()
        assert all(_LABEL.fullmatch(_fill(label, scope)) for label in labels)
        outputs = template.get("outputs", {}).get("parameters", ())
        paths = {p["name"]: p["valueFrom"]["path"] for p in outputs}
        arguments = [_fill(text, scope) for text in template["container"]["args"]]
        root = mkdtemp(dir=".") if paths else ""
        for path in paths.values():
            arguments = [text.replace(f"={path}", f"={root}{path}") for text in arguments]
        try:
            _start(start, template["container"], arguments)
        except TaskFailed as failure:
            node = {"templateName": template["name"], "phase": "Failed", "finishedAt": None}
            failed.append(node | {"displayName": f"{task}(0)", "message": str(failure)[-80:]})
            failed.append(node | {"displayName": task, "message": "No more retries left"})
            raise
        return {key: Path(root + path).read_text() for key, path in paths.items()}

    def run_dag(dag, scope):
        assert len(dag["tasks"]) <= 200, "Argo 4 takes 200 tasks a DAG"
        tasks, inherited = {task["name"]: task for task in dag["tasks"]}, {}
        assert len(tasks) == len(dag["tasks"])
        needs = {key: task.get("dependencies", ()) for key, task in tasks.items()}

        def run_task(key):
            """It sees the outputs of its ancestors only."""
            seen = {k: v for need in needs[key] for k, v in inherited[need].items()}
            inherited[key] = seen
            if not _holds(tasks[key].get("when"), scope | seen):
                return
            listed = tasks[key].get("arguments", {}).get("parameters", ())
            given = {p["name"]: _fill(p["value"], scope | seen) for p in listed}
            made = run(key, templates[tasks[key]["template"]], given)
            inherited[key] = seen | {f"tasks.{key}.outputs.parameters.{k}": made[k] for k in made}

        _run_dag(needs, run_task)
        return {}

    try:
        run(name, templates[spec["entrypoint"]], {})
    finally:
        workflow["workflow.failures"] = json.dumps(json.dumps(failed or None))
        run(f"{name}.onExit", templates[spec["onExit"]], {})


def run_pipeline(spec, start=start_process, run_id=None, **parameters):
    """Gives the run's id, and each task's outputs by its display name."""
    run_id, shown = run_id or str(uuid.uuid4()), {}
    executors = spec["deploymentSpec"]["executors"]
    for part in (spec["root"], *spec["components"].values(), *executors.values()):
        size = len(json.dumps(part, separators=(",", ":")))
        assert size < LONGEST_ARGUMENT, "KFP's driver gets it as one argument"

    def run_dag(dag, outer):
        tasks, made = dag["tasks"], {}

        def parameter(source):
            if output := source.get("taskOutputParameter"):
                return made[output["producerTask"]][output["outputParameterKey"]]
            if name := source.get("componentInputParameter"):
                return outer[name]
            constant = source["runtimeValue"]["constant"]  # The driver replaces only a whole one.
            return run_id if constant == "{{$.pipeline_job_uuid}}" else constant

        def artifact(source):
            if output := source.get("taskOutputArtifact"):
                return {"artifacts": [made[output["producerTask"]][output["outputArtifactKey"]]]}
            return outer[source["componentInputArtifact"]]

        def run_task(name):
            given = tasks[name].get("inputs", {})
            component = spec["components"][tasks[name]["componentRef"]["name"]]
            values = {key: parameter(source) for key, source in given.get("parameters", {}).items()}
            taken = {key: artifact(source) for key, source in given.get("artifacts", {}).items()}
            if "dag" in component:
                condition = tasks[name].get("triggerPolicy", {}).get("condition", "")
                unequal = re.fullmatch(r"inputs.parameter_values\['(.*)'\] != '(.*)'", condition)
                if not condition or values[unequal[1]] != unequal[2]:
                    run_dag(component["dag"], values | taken)
                return
            container = executors[component["executorLabel"]]["container"]
            made[name] = _run_component(start, component, container, values, taken)
            shown[tasks[name]["taskInfo"]["name"]] = made[name]

        exits = [n for n, task in tasks.items() if "strategy" in task.get("triggerPolicy", {})]
        needs = {n: task.get("dependentTasks", ()) for n, task in tasks.items() if n not in exits}
        try:
            _run_dag(needs, run_task)
        finally:
            for name in exits:
                assert tasks[name]["triggerPolicy"] == {"strategy": "ALL_UPSTREAM_TASKS_COMPLETED"}
                run_task(name)

    run_dag(spec["root"]["dag"], parameters)
    return run_id, shown


def _run_component(start, component, container, given, taken):
    root, promised = Path(mkdtemp(dir=".")), component.get("outputDefinitions", {})
    declared = component.get("inputDefinitions", {}).get("parameters", {})
    defaults = {key: d["defaultValue"] for key, d in declared.items() if "defaultValue" in d}
    assert given.keys() <= declared.keys() <= given.keys() | defaults.keys()
    artifacts = {
        key: {"artifacts": [{"name": key, "type": d["artifactType"], "uri": f"{root}/{key}"}]}
        for key, d in promised.get("artifacts", {}).items()
    }
    executor_input = {
        "inputs": {"parameterValues": defaults | given, "artifacts": taken},
        "outputs": {"artifacts": artifacts, "outputFile": f"{root}/metadata.json"},
    }
    # The launcher adds defaults to {{$}}, but 2.17's driver fills placeholders before that.
    files = {key: root / key for key in promised.get("parameters", ())}
    executor_input["outputs"]["parameters"] = {k: {"outputFile": str(f)} for k, f in files.items()}
    values = {"$": json.dumps(executor_input)}
    values |= {f"$.inputs.parameters['{key}']": value for key, value in given.items()}
    values |= {f"$.outputs.artifacts['{key}'].path": f"{root}/{key}" for key in artifacts}
    values |= {f"$.outputs.parameters['{key}'].output_file": str(f) for key, f in files.items()}
    _start(start, container, [_fill(text, values) for text in container["args"]])

    made = {key: file.read_text() for key, file in files.items()}
    if (root / "metadata.json").exists():
        written = json.loads((root / "metadata.json").read_text())["artifacts"]
        made |= {key: written[key]["artifacts"][0] for key in artifacts}
    return made
