"""Kubeflow Pipelines' API, in plain dictionaries, with errors that a user can act on."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from typing import Any

from kfp import Client
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from resladder.engines.kfp.pipeline import OLDEST, Version, parse_version
from resladder.engines.launch import Target
from resladder.engines.pods import Document
from resladder.errors import BadInput, ClusterError

_EXPERIMENT = "resladder"


class Server:
    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    def version(self) -> Version:
        """A server that does not name its release is taken to be the oldest."""
        return parse_version(self._health.get("tag_name", "")) or OLDEST

    @cached_property
    def experiment(self) -> str:
        """KFP's folder for our runs. Only a multi-user installation takes a namespace."""
        namespace = self.target.namespace if self._health.get("multi_user") else None
        with self._errors("open the experiment"):
            found = self._client.create_experiment(_EXPERIMENT, namespace=namespace)
        return str(found.experiment_id)

    def call(self, service: str, method: str, **arguments: Any) -> Document:
        """Call the generated API, which has options and fields that `kfp.Client` leaves out."""
        with self._errors(method.replace("_", " ")):
            api = getattr(self._client, f"_{service}_api")
            reply = getattr(api, f"{service}_service_{method}")(**arguments, _preload_content=False)
            return dict(json.loads(reply.data))

    @cached_property
    def _health(self) -> Document:
        return self.call("healthz", "get_healthz")

    @cached_property
    def _client(self) -> Any:
        if not self.target.host:
            raise BadInput("the kfp engine needs its API's address: pass --host, or set KFP_HOST")
        token = self.target.token or None
        # It always warns that it needs a back end of version 2.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return Client(self.target.host, namespace=self.target.namespace, existing_token=token)

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        failed = f"cannot {action} at {self.target.host}"
        try:
            with redirect_stdout(sys.stderr):  # The client prints links.
                yield
        except HTTPError as error:
            raise ClusterError(f"{failed}: {error}") from error
        except json.JSONDecodeError:  # A proxy may answer with its sign-in page.
            raise ClusterError(
                f"{failed}: the reply is not JSON. Check --token and --host"
            ) from None
        except ApiException as error:
            is_denied = error.status in (401, 403)
            advice = ". Check --token and --host" if is_denied else ""
            fault = BadInput if 400 <= error.status < 500 and not is_denied else ClusterError
            body = (
                error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body
            )
            raise fault(f"{failed}: {error.reason} {body or ''}{advice}") from None
