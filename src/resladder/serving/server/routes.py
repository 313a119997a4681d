"""What each address answers, and what a request may hold."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from resladder.data.picture import Source, open_image
from resladder.data.workers import cores
from resladder.errors import BadInput
from resladder.serving.inputs import Input
from resladder.serving.judging import Judged, judge
from resladder.serving.server import protocol
from resladder.serving.server.live import Live, Served

MOST_BYTES = 32 * 2**20
MOST_PIXELS = 64_000_000
"""Of all the images in one request. A small file can unpack to far more."""
_BODIES = 16
"""Requests in memory at once. Others wait, unread."""
_UPLOAD_SECONDS = 60


def make_app(live: Live) -> Starlette:
    Image.init()  # Threads that raced to load Pillow's formats could miss one.
    handlers = _Handlers(live)
    routes = [
        Route("/v2", handlers.server),
        Route("/v2/health/live", lambda _: JSONResponse({"live": True})),
        Route("/v2/health/ready", lambda _: JSONResponse({"ready": True})),
        Route("/predict", handlers.predict, methods=["POST"]),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route(model, handlers.metadata),
            Route(f"{model}/ready", handlers.ready),
            Route(f"{model}/infer", handlers.infer, methods=["POST"]),
        ]
    return Starlette(routes=routes, exception_handlers={BadInput: _refuse, HTTPException: _refuse})


class _Handlers:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._bodies = asyncio.Semaphore(_BODIES)
        self._cores = threading.Semaphore(min(cores(), 4))

    async def server(self, _: Request) -> Response:
        about = {"name": "resladder", "version": version("resladder")}
        return JSONResponse(about | {"extensions": ["binary_tensor_data"]})

    async def ready(self, request: Request) -> Response:
        self._served(request)
        return JSONResponse({"name": self._live.name, "ready": True})

    async def metadata(self, request: Request) -> Response:
        served = self._served(request)
        card = served.model.card
        blank = Judged(np.zeros(len(card.classes), np.float32), 0, None, None)
        outputs = [protocol.describe(*output) for output in _tensors(served, [blank]).items()]
        images = {"name": "images", "datatype": "UINT8", "shape": [-1, card.channels, -1, -1]}
        return JSONResponse(
            {
                "name": self._live.name,
                "versions": [served.version],
                "platform": "onnx_onnxv1",
                "inputs": [images],
                "outputs": [each | {"shape": [-1, *each["shape"][1:]]} for each in outputs],
                "card": card.document(),
            }
        )

    async def predict(self, request: Request) -> Response:
        def respond(body: bytes) -> Response:
            served = self._live.current
            prediction = served.answer("<image 0>", *self._judge(served, [body]))
            headers = {"Resladder-Model": quote(served.version)}
            return JSONResponse(prediction.document(), headers=headers)

        return await self._with_body(request, respond)

    async def infer(self, request: Request) -> Response:
        served = self._served(request)

        def respond(body: bytes) -> Response:
            asked, images = protocol.read_request(body, request.headers.get(protocol.JSON_LENGTH))
            tensors = _tensors(served, self._judge(served, images))
            text, raw = protocol.write_response(
                asked, tensors, model_name=self._live.name, model_version=served.version
            )
            if not raw:
                return Response(text, media_type="application/json")
            headers = {protocol.JSON_LENGTH: str(len(text))}
            return Response(text + raw, headers=headers, media_type="application/octet-stream")

        return await self._with_body(request, respond)

    def _served(self, request: Request) -> Served:
        served, name = self._live.current, self._live.name
        if request.path_params["name"] not in (name, f"@{name}", "model"):
            raise HTTPException(404, f"this server's model is {name!r}")
        if request.path_params.get("version", served.version) != served.version:
            raise HTTPException(404, f"the version being served is {served.version!r}")
        return served

    async def _with_body(self, request: Request, respond: Callable[[bytes], Response]) -> Response:
        """Read the body, and then work in a thread, so that other requests are still heard."""
        too_large = HTTPException(413, f"a request holds at most {MOST_BYTES >> 20} MiB")
        if int(request.headers.get("content-length", 0)) > MOST_BYTES:
            raise too_large
        async with self._bodies:
            body = bytearray()
            try:
                async with asyncio.timeout(_UPLOAD_SECONDS):
                    async for chunk in request.stream():
                        body += chunk
                        if len(body) > MOST_BYTES:
                            raise too_large
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, "the request's body did not arrive") from None
            return await run_in_threadpool(respond, bytes(body))

    def _judge(self, served: Served, images: Sequence[Source]) -> list[Judged]:
        if sum(_pixels(at, image) for at, image in enumerate(images)) > MOST_PIXELS:
            raise HTTPException(413, f"a request holds at most {MOST_PIXELS:,} pixels")
        with self._cores:
            judged = judge(served.model.net, served.model.card, [Input("", i) for i in images])
        for at, each in enumerate(judged):
            if each.fault:
                raise BadInput(f"image {at}: {each.fault}")
        return judged


def _pixels(at: int, image: Source) -> int:
    """From a file's header alone. The limit on bytes already bounds an array."""
    if not isinstance(image, bytes):
        return 0
    try:
        header = open_image(image)
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise BadInput(f"image {at}: {error}") from None
    if header.format == "EPS":  # Pillow would run it as a PostScript program.
        raise BadInput(f"image {at}: it is PostScript, which the server does not read")
    return header.width * header.height


def _tensors(served: Served, judged: list[Judged]) -> dict[str, NDArray[Any]]:
    answers = [served.answer("", each) for each in judged]
    marks = {mark: [getattr(each, mark) for each in answers] for mark in ("unknown", "unsure")}
    return {
        "scores": np.array([each.scores_K for each in judged], np.float32),
        "familiarity": np.array([each.familiarity for each in judged], np.float32),
        "label": np.array([each.label for each in answers], object),
        "confidence": np.array([each.confidence for each in answers], np.float32),
        **{mark: np.array(values) for mark, values in marks.items() if values[0] is not None},
    }


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": str(error)}, 400)
