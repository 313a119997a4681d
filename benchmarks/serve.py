"""`serve`: requests a second and latency, beside the bare model.

    python benchmarks/serve.py MODEL.onnx IMAGE [SECONDS]

Each request holds one image. The clients run on the server's machine, and use some of its cores.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import onnxruntime
import tritonclient.http as triton

import resladder
from resladder.data.decode import decode
from resladder.serving.net import as_input

Call = Callable[[], object]


def measure(name: str, connect: Callable[[], Call], clients: int, seconds: float) -> None:
    def client(_: int) -> list[float]:
        call = connect()
        call()
        marks = [time.perf_counter()]
        while marks[-1] < marks[0] + seconds:
            call()
            marks.append(time.perf_counter())
        return np.diff(marks).tolist()

    with ThreadPoolExecutor(clients) as pool:
        each = list(pool.map(client, range(clients)))
    rate = sum(len(latencies) / sum(latencies) for latencies in each)
    median, slow = 1000 * np.percentile(np.concatenate(each), [50, 99])
    print(f"{name}, {clients} client(s): {rate:.1f} a second; {median:.1f} ms, p99 {slow:.1f} ms")


def main(model: str, image: str, seconds: str = "10") -> None:
    card, content = resladder.load_model(model).card, Path(image).read_bytes()
    square = as_input(decode(content, card.size, card.fit)[None], card.channels)
    session = onnxruntime.InferenceSession(model)

    def bare() -> Call:
        return partial(session.run, None, {"images": square})

    def tensor() -> Call:
        given = triton.InferInput("images", square.shape, "UINT8")
        given.set_data_from_numpy(square)
        return partial(triton.InferenceServerClient(address).infer, "model", [given])

    def upload() -> Call:
        connection = HTTPConnection(address)

        def call() -> None:
            connection.request("POST", "/predict", content)
            assert b"label" in connection.getresponse().read()

        return call

    command = [sys.executable, "-m", "resladder", "serve", model, "--port", "0"]
    routes = {"the bare model": bare, "a tensor from Triton's client": tensor, "a file": upload}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().strip().rpartition("http://")[2]
            for clients in (1, 4):
                for name, connect in routes.items():
                    measure(name, connect, clients, float(seconds))
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
