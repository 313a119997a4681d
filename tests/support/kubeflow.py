"""A stand-in for Kubeflow Pipelines' API, which keeps objects and notes every request.

As the server does, it parses pipelines strictly, and deletes a recurring run's runs with it.
"""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from google.protobuf.json_format import ParseError

from support.schemas import check_kfp

TOKEN = "a-bearer-token"
_IDS = {"experiments": "experiment_id", "runs": "run_id", "recurringruns": "recurring_run_id"}
_ACTIONS = {
    "terminate": {"state": "CANCELED"},
    "disable": {"status": "DISABLED", "mode": "DISABLE"},
    "enable": {"status": "ENABLED", "mode": "ENABLE"},
}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body, address = json.loads(content) if content else None, urlsplit(self.path)
        self.server.requests.append((self.command.lower(), self.path, body))
        path, query = address.path.removeprefix("/apis/v2beta1/"), dict(parse_qsl(address.query))
        status, reply = 401, {}
        if self.headers.get("Authorization") == f"Bearer {TOKEN}":
            try:
                status, reply = 200, self.answer(path, query, body)
            except ParseError as error:
                status, reply = 400, {"message": f"invalid v2 pipeline spec: {error}"}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def answer(self, path, query, body):
        kind, _, rest = path.partition("/")
        if kind == "healthz":
            return {"multi_user": False, "tag_name": f"{self.server.release}.0"}
        objects, (key, _, action) = self.server.objects[kind], rest.partition(":")
        if body:
            key = str(uuid.uuid4())
            objects[key] = body | {_IDS[kind]: key} | self.accept(kind, body)
        if not key:
            found = [each for each in objects.values() if _matches(each, query)]
            return {"recurringRuns" if kind == "recurringruns" else kind: found}
        if self.command == "DELETE":
            return self.delete(kind, key, query)
        objects[key] |= _ACTIONS.get(action, {})
        return objects[key]

    def accept(self, kind, body):
        """Gives the fields that the server adds."""
        if kind == "experiments":
            return {}
        specs = body["pipeline_spec"]
        check_kfp(self.server.release, specs["pipeline_spec"], specs["platform_spec"])
        if kind == "runs":
            return {"state": "RUNNING"}
        return {"status": "DISABLED" if body["mode"] == "DISABLE" else "ENABLED"}

    def delete(self, kind, key, query):
        del self.server.objects[kind][key]
        # 2.15 has no propagation policy, and ignores one.
        if query.get("propagation_policy") != "ORPHAN" or self.server.release == "2.15":
            for run in self.server.objects["runs"].values():
                if run.get("recurring_run_id") == key and run["state"] == "RUNNING":
                    run["state"] = "FAILED"
        return {}

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


def _matches(fields, query):
    predicates = json.loads(query.get("filter", "{}")).get("predicates", ())
    return all(
        fields.get(p["key"]) == p.get("string_value", p.get("stringValue")) for p in predicates
    )


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.objects = [], {kind: {} for kind in _IDS}
        server.release = "2.18"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
