"""A stand-in for Kubeflow Pipelines' API, which keeps objects and notes every request."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

TOKEN = "a-bearer-token"
_IDS = {"experiments": "experiment_id", "runs": "run_id", "recurringruns": "recurring_run_id"}
_ACTIONS = {
    "terminate": {"state": "CANCELED"},
    "disable": {"status": "DISABLED"},
    "enable": {"status": "ENABLED"},
}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body, path = json.loads(content) if content else None, urlsplit(self.path).path
        self.server.requests.append((self.command.lower(), self.path, body))
        is_known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        reply = self.answer(path.removeprefix("/apis/v2beta1/"), body) if is_known else {}
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def answer(self, path, body):
        kind, _, rest = path.partition("/")
        if kind == "healthz":
            return {"multi_user": False}
        objects, (key, _, action) = self.server.objects[kind], rest.partition(":")
        if body:
            key = str(uuid.uuid4())
            status = "DISABLED" if body.get("mode") == "DISABLE" else "ENABLED"
            objects[key] = body | {_IDS[kind]: key, "state": "RUNNING", "status": status}
        if not key:
            return {"recurringRuns" if kind == "recurringruns" else kind: [*objects.values()]}
        objects[key] |= _ACTIONS.get(action, {})
        return objects.pop(key) if self.command == "DELETE" else objects[key]

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.objects = [], {kind: {} for kind in _IDS}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
