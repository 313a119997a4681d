"""Carry out compiled Argo and KFP documents without their controllers.

Each task's own command starts as a process, with its arguments resolved as its engine would.
"""

import json
import os
import re
import subprocess
import uuid
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import mkdtemp

from support.experiments import COMMAND


def _start(container, arguments):
    assert container["command"] == ["resladder"]
    assert not any("$(" in argument for argument in arguments), "Kubernetes would expand it"
    environment = os.environ | {v["name"]: v["value"] for v in container.get("env", ())}
    ended = subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def _fill(text, values):
    """A placeholder that the engine does not know raises `KeyError`."""
    return re.sub(r"\{\{(.*?)\}\}", lambda match: values[match[1]], text)


def run_workflow(spec, name):
    templates = {template["name"]: template for template in spec["templates"]}
    tasks = {task["name"]: task for task in templates[spec["entrypoint"]]["dag"]["tasks"]}
    values = {"workflow.name": name, "workflow.uid": str(uuid.uuid4())}
    order = TopologicalSorter({n: task.get("dependencies", ()) for n, task in tasks.items()})
    for task in map(tasks.get, order.static_order()):
        template, root = templates[task["template"]], mkdtemp(dir=".")
        given = task.get("arguments", {}).get("parameters", ())
        inputs = {f"inputs.parameters.{p['name']}": _fill(p["value"], values) for p in given}
        outputs = {
            p["name"]: p["valueFrom"]["path"]
            for p in template.get("outputs", {}).get("parameters", ())
        }
        arguments = [_fill(text, values | inputs) for text in template["container"]["args"]]
        for path in outputs.values():
            arguments = [text.replace(f"={path}", f"={root}{path}") for text in arguments]
        _start(template["container"], arguments)
        for output, path in outputs.items():
            key = f"tasks.{task['name']}.outputs.parameters.{output}"
            values[key] = Path(root + path).read_text()


def run_pipeline(spec, **parameters):
    """Gives the run's id, and each task's outputs by its display name."""
    tasks, run_id, made = spec["root"]["dag"]["tasks"], str(uuid.uuid4()), {}

    def parameter(source):
        if output := source.get("taskOutputParameter"):
            return made[output["producerTask"]][output["outputParameterKey"]]
        if name := source.get("componentInputParameter"):
            return parameters[name]
        return source["runtimeValue"]["constant"].replace("{{$.pipeline_job_uuid}}", run_id)

    order = TopologicalSorter({n: task.get("dependentTasks", ()) for n, task in tasks.items()})
    for name in order.static_order():
        task, root = tasks[name], Path(mkdtemp(dir="."))
        component = spec["components"][task["componentRef"]["name"]]
        container = spec["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
        declared = component.get("inputDefinitions", {}).get("parameters", {})
        given, promised = task.get("inputs", {}), component.get("outputDefinitions", {})
        inputs = {key: d["defaultValue"] for key, d in declared.items() if "defaultValue" in d}
        inputs |= {key: parameter(source) for key, source in given.get("parameters", {}).items()}
        taken = {
            key: {"artifacts": [made[source["producerTask"]][source["outputArtifactKey"]]]}
            for key, artifact in given.get("artifacts", {}).items()
            for source in [artifact["taskOutputArtifact"]]
        }
        artifacts = {
            key: {"artifacts": [{"name": key, "type": d["artifactType"], "uri": f"{root}/{key}"}]}
            for key, d in promised.get("artifacts", {}).items()
        }
        executor_input = {
            "inputs": {"parameterValues": inputs, "artifacts": taken},
            "outputs": {"artifacts": artifacts, "outputFile": f"{root}/metadata.json"},
        }
        values = {"$": json.dumps(executor_input)}
        values |= {f"$.inputs.parameters['{key}']": value for key, value in inputs.items()}
        values |= {f"$.outputs.artifacts['{key}'].path": f"{root}/{key}" for key in artifacts}
        files = {key: root / key for key in promised.get("parameters", ())}
        values |= {f"$.outputs.parameters['{key}'].output_file": str(f) for key, f in files.items()}
        _start(container, [_fill(text, values) for text in container["args"]])

        made[name] = {key: file.read_text() for key, file in files.items()}
        if artifacts:
            written = json.loads((root / "metadata.json").read_text())["artifacts"]
            made[name] |= {key: written[key]["artifacts"][0] for key in artifacts}
    return run_id, {tasks[name]["taskInfo"]["name"]: outputs for name, outputs in made.items()}
