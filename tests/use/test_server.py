"""`serve`, through Triton's own client and through plain uploads."""

import base64
import json
import shutil
import signal
import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from support.experiments import until
from support.exports import exported_runs
from support.images import encoded, example
from tritonclient.utils import InferenceServerException

import resladder
from resladder.serving.server.listening import listen, make_server
from resladder.serving.server.live import Live
from resladder.serving.server.routes import MOST_BYTES
from resladder.store import Store
from resladder.store.names import Move

PIXELS = [example(label, 99, 40)[:36] for label in ("bee", "cat")]
FILES = [encoded(pixels) for pixels in PIXELS]


@contextmanager
def running(live):
    server = make_server(live)
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        port = listener.getsockname()[1]
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return exported_runs(tmp_path_factory.getbasetemp())[0]


@pytest.fixture(scope="module")
def port(first):
    with running(Live("first", first.store, unknown=0.1)) as port:
        yield port


def post(port, path, body, **headers):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        return response.status, json.load(response), response.headers["Resladder-Model"]


def point(store, run):
    number = len(store.names.history("live")) + 1
    store.names.record(Move(name="live", number=number, run=run, reason="A test."))


@pytest.mark.parametrize("form", ["binary", "json", "files"])
def test_tritons_client_gets_the_answers_of_predict(first, port, form):
    expected = resladder.load_model(first).predict(PIXELS, unknown=0.1)
    is_binary = form != "json"
    values = np.array(FILES, object) if form == "files" else np.stack(PIXELS).transpose(0, 3, 1, 2)
    images = triton.InferInput("images", values.shape, "BYTES" if form == "files" else "UINT8")
    images.set_data_from_numpy(values, binary_data=is_binary)
    names = "scores", "label", "unknown"
    outputs = None if is_binary else [triton.InferRequestedOutput(n, False) for n in names]
    with triton.InferenceServerClient(f"127.0.0.1:{port}") as client:
        result = client.infer("first", [images], "first", outputs, request_id="7")
    assert result.get_response()["id"] == "7"
    assert result.as_numpy("label").astype(str).tolist() == ["bee", "cat"]
    assert result.as_numpy("unknown").tolist() == [p.unknown for p in expected]
    confidences = [p.confidence for p in expected]
    assert result.as_numpy("scores").max(1) == pytest.approx(confidences, abs=1e-5)


def test_tritons_client_reads_health_and_metadata(port):
    with triton.InferenceServerClient(f"127.0.0.1:{port}") as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.get_server_metadata()["name"] == "resladder"
        assert [client.is_model_ready(name) for name in ("first", "other")] == [True, False]
        described = client.get_model_metadata("first")
        with pytest.raises(InferenceServerException, match="being served is 'first'"):
            client.get_model_metadata("first", "older")
    assert described["inputs"][0]["shape"] == [-1, 3, -1, -1]
    assert described["outputs"][0] == {"name": "scores", "datatype": "FP32", "shape": [-1, 3]}
    assert described["card"]["classes"] == ["ant", "bee", "cat"]


def test_an_upload_gives_a_row_of_predict(first, port):
    (expected,) = resladder.load_model(first).predict(FILES[0], unknown=0.1)
    assert post(port, "/predict", FILES[0]) == (200, pytest.approx(expected.document()), "first")


def claiming(width, height):
    """A PNG whose header gives another size."""
    header = b"IHDR" + struct.pack(">II", width, height) + FILES[0][24:29]
    return FILES[0][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES[0][33:]


def infer(**given):
    tensor = {"name": "images", "datatype": "UINT8", "shape": [1, 1, 1, 1], "data": [0]}
    return "/v2/models/first/infer", json.dumps({"inputs": [tensor | given]})


REFUSED = {
    "it is empty": (400, "/predict", b""),
    "it is not an image": (400, "/predict", b"text"),
    "truncated": (400, "/predict", FILES[0][:200]),
    "at most 64,000,000 pixels": (413, "/predict", claiming(9000, 9000)),
    "PostScript": (400, "/predict", encoded(PIXELS[0], "EPS")),
    "Invalid JSON": (400, infer()[0], "[" * 9999),
    "'UINT8' or 'BYTES'": (400, *infer(datatype="FP32")),
    "from 0 to 255": (400, *infer(data=[256])),
    "do not fill": (400, *infer(shape=[1, 3, 10**9, 10**9])),
    "N×C×H×W": (400, *infer(shape=[1, 9, 9, 3])),
    "at most 1,024 images": (400, *infer(shape=[2000, 1, 1, 1])),
    "image 1: it is not an image": (
        400,
        *infer(datatype="BYTES", shape=[2], data=[base64.b64encode(FILES[0]).decode(), "YWJj"]),
    ),
    "model is 'first'": (404, "/v2/models/other/infer", "{}"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_request_is_told_why(port, cause):
    expected, path, body = REFUSED[cause]
    status, reply, _ = post(port, path, body)
    assert status == expected
    assert cause in reply["error"]


def test_a_large_body_is_refused_before_it_is_sent_or_once_it_passes_the_limit(port):
    assert post(port, "/predict", None, **{"Content-Length": MOST_BYTES + 1})[0] == 413
    assert post(port, "/predict", iter([bytes(MOST_BYTES), b"!"]))[0] == 413


def test_a_name_is_followed_without_losing_a_request(first):
    store, said, replies = Store(shutil.copytree(first.store.uri, Path("s").absolute())), [], []
    point(store, "first")
    live, dog, ended = Live("@live", store), encoded(example("dog", 99)), threading.Event()

    def ask():
        while not ended.is_set():
            replies.append(post(port, "/predict", dog))

    with running(live) as port, live.following(0.02, said.append), ThreadPoolExecutor() as pool:
        askers = [pool.submit(ask) for _ in range(2)]
        try:
            until(lambda: replies)
            point(store, "missing")
            until(lambda: said)
            point(store, "second")
            until(lambda: replies[-1][2] == "second" and len(said) > 1)
        finally:
            ended.set()
    assert [asker.exception() for asker in askers] == [None, None]
    answers = {(status, run, row["label"] == "dog") for status, row, run in replies}
    assert answers == {(200, "first", False), (200, "second", True)}
    assert said[0].startswith("warning: still serving first/scratch")
    assert said[1:] == ["now serving second/scratch"]


def test_the_command_serves_a_run_on_loopback_without_torch(cli, first):
    code = "import sys; sys.modules['torch'] = None; from resladder.cli import main; main()"
    arguments = ["serve", "first", "--store", first.store.uri, "--port"]
    command = [sys.executable, "-c", code, *arguments, "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address, _, port = server.stderr.readline().strip().rpartition(":")
            assert address.endswith("http://127.0.0.1"), server.stderr.read()
            assert post(int(port), "/predict", FILES[0])[1]["label"] == "bee"
            assert f"cannot listen on 127.0.0.1, port {port}" in cli(*arguments, port).err
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
