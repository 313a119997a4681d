"""One namespace of a cluster, in plain dictionaries, with errors that a user can act on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from urllib3.exceptions import HTTPError

from resladder.engines.pods import Document
from resladder.errors import BadInput, ClusterError
from resladder.extras import naming_extras

_TIMEOUT = (10, 60)


class Kind(NamedTuple):
    group: str
    version: str
    plural: str


WORKFLOWS = Kind("argoproj.io", "v1alpha1", "workflows")


class Missing(BadInput):
    """The object, its namespace or its kind is not there."""


class Taken(BadInput):
    """An object of that name exists."""


class Namespace:
    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    def of_this_pod(cls) -> "Namespace":
        return cls(Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace").read_text())

    def create(self, kind: Kind, body: Document) -> None:
        self._call("create", kind, body)

    def get(self, kind: Kind, name: str) -> Document:
        return self._call("get", kind, name)

    def find(self, kind: Kind, selector: str) -> list[Document]:
        return list(self._call("list", kind, label_selector=selector)["items"])

    def replace(self, kind: Kind, body: Document) -> None:
        self._call("replace", kind, body["metadata"]["name"], body)

    def patch(self, kind: Kind, name: str, changes: Document) -> None:
        self._call("patch", kind, name, changes)

    def delete(self, kind: Kind, name: str, *, with_dependents: bool = True) -> None:
        policy = "Background" if with_dependents else "Orphan"
        self._call("delete", kind, name, propagation_policy=policy)

    def pods(self, selectors: list[str]) -> list[Document]:
        """Oldest first."""
        with self._errors("list pods"):
            replies = [
                self._sdk.CoreV1Api().list_namespaced_pod(
                    self.name,
                    label_selector=each,
                    _preload_content=False,
                    _request_timeout=_TIMEOUT,
                )
                for each in selectors
            ]
            pods = [pod for reply in replies for pod in json.loads(reply.data)["items"]]
        return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def pod(self, name: str) -> Document:
        with self._errors("read a pod"):
            reply = self._sdk.CoreV1Api().read_namespaced_pod(
                name, self.name, _preload_content=False, _request_timeout=_TIMEOUT
            )
            return dict(json.loads(reply.data))

    def log(self, pod: str, lines: int | None) -> str:
        """Empty if the pod has not started, or is gone."""
        with suppress(BadInput), self._errors("read logs"):
            reply = self._sdk.CoreV1Api().read_namespaced_pod_log(
                pod, self.name, container="main", tail_lines=lines, _preload_content=False
            )
            return str(reply.data.decode(errors="replace"))
        return ""

    @cached_property
    def _sdk(self) -> Any:
        """Imported late, since compiling needs neither the package nor a cluster."""
        with naming_extras():
            from kubernetes import client, config
        try:
            try:
                config.load_kube_config()
            except config.ConfigException:
                config.load_incluster_config()
        except config.ConfigException:
            raise BadInput("no cluster is configured. Set KUBECONFIG, as for kubectl") from None
        return client

    @cached_property
    def _objects(self) -> Any:
        return self._sdk.CustomObjectsApi()

    def _call(self, verb: str, kind: Kind, *arguments: Any, **options: Any) -> Document:
        method = getattr(self._objects, f"{verb}_namespaced_custom_object")
        with self._errors(f"{verb} {kind.plural}"):
            where = kind.group, kind.version, self.name, kind.plural
            return dict(method(*where, *arguments, **options, _request_timeout=_TIMEOUT))

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        failed = f"cannot {action} in namespace {self.name!r}"
        refusal = self._sdk.ApiException
        try:
            yield
        except HTTPError as error:
            raise ClusterError(f"{failed}: the cluster does not answer ({error})") from error
        except refusal as error:
            cause = error.reason
            with suppress(ValueError, KeyError, TypeError):
                cause = json.loads(error.body)["message"]
            if error.status == 404:
                raise Missing(f"{failed}: {cause}. Are the manifests and engine set up?") from None
            fault = {409: Taken, 429: ClusterError}.get(error.status, BadInput)
            raise (fault if 400 <= error.status < 500 else ClusterError)(
                f"{failed}: {cause}"
            ) from None
