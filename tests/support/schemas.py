"""The engines' own schemas, which refuse unknown fields as their servers do.

Older releases' schemas are in the folder RESLADDER_SCHEMAS, which `.ci/schemas FOLDER` fills.
"""

import ast
import os
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.json_format import ParseDict
from kfp.kubernetes.kubernetes_executor_config_pb2 import KubernetesExecutorConfig
from kfp.pipeline_spec import pipeline_spec_pb2

KFP_RELEASES = ["2.15", "2.16", "2.17", "2.18"]


def _folder(name):
    folder = Path(os.environ.get("RESLADDER_SCHEMAS", "absent"), name)
    if not folder.is_dir():
        pytest.skip(f"RESLADDER_SCHEMAS holds no {name}")
    return folder


@cache
def _kfp_types(release):
    """An older release's types go in a pool of their own, since their names are taken."""
    installed = descriptor_pool.Default()
    if release == KFP_RELEASES[-1]:
        return installed
    pool = descriptor_pool.DescriptorPool()

    def add(serialized):
        for name in descriptor_pb2.FileDescriptorProto.FromString(serialized).dependency:
            if name.startswith("google/"):
                add(installed.FindFileByName(name).serialized_pb)
        pool.AddSerializedFile(serialized)

    for name in ("pipeline_spec/pipeline_spec_pb2", "kubernetes/kubernetes_executor_config_pb2"):
        module = ast.parse((_folder(f"kfp-{release}") / "kfp" / f"{name}.py").read_text())
        constants = (node.value for node in ast.walk(module) if isinstance(node, ast.Constant))
        add(max((value for value in constants if isinstance(value, bytes)), key=len))
    return pool


def require_kfp(release):
    """Skips the test if that release's schema is not at hand."""
    _kfp_types(release)
    return release


def check_kfp(release, pipeline, platform):
    """Raises protobuf's `ParseError` if that release's API server would refuse the pipeline."""
    pool = _kfp_types(release)

    def parse(fields, newest):
        descriptor = pool.FindMessageTypeByName(newest.DESCRIPTOR.full_name)
        ParseDict(fields, message_factory.GetMessageClass(descriptor)())

    parse(pipeline, pipeline_spec_pb2.PipelineSpec)
    parse(pipeline["deploymentSpec"], pipeline_spec_pb2.PipelineDeploymentConfig)
    parse(platform, pipeline_spec_pb2.PlatformSpec)
    for executor in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
        parse(executor, KubernetesExecutorConfig)


def unknown_to_argo_3_6(document):
    """The paths of the fields that the oldest supported Argo does not have."""
    sys.path.append(str(_folder("argo-3.6")))
    try:
        kind = "cron_workflow" if document["kind"] == "CronWorkflow" else "workflow"
        module = import_module(f"argo_workflows.model.io_argoproj_workflow_v1alpha1_{kind}")
        model = getattr(module, f"IoArgoprojWorkflowV1alpha1{document['kind']}")
        return list(_unknown(document, model, document["kind"]))
    finally:
        sys.path.pop()


def _unknown(value, model, path):
    if isinstance(model, list):
        for item in value:
            yield from _unknown(item, model[0], path)
    elif hasattr(model, "attribute_map") and isinstance(value, dict):
        types = {key: model.openapi_types[name][0] for name, key in model.attribute_map.items()}
        for key, field in value.items():
            if key in types:
                yield from _unknown(field, types[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}"
