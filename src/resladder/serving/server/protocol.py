"""The Open Inference Protocol's REST messages, with Triton's binary tensor extension.

In that extension, raw tensors follow the JSON, whose length is in the header `JSON_LENGTH`.
"""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from resladder.data.picture import Source
from resladder.errors import BadInput

JSON_LENGTH = "Inference-Header-Content-Length"
MOST_IMAGES = 1024

_DATATYPES = {"f": "FP32", "b": "BOOL", "O": "BYTES"}


class _Parameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


class _Input(BaseModel):
    name: Literal["images"]
    datatype: Literal["UINT8", "BYTES"]
    shape: list[PositiveInt] = Field(min_length=1, max_length=4)
    parameters: _Parameters | None = None
    data: list[Any] = []


class _Output(BaseModel):
    name: str
    parameters: _Parameters | None = None


class InferRequest(BaseModel):
    id: str | None = None
    inputs: list[_Input] = Field(min_length=1, max_length=1)
    outputs: list[_Output] | None = Field(default=None, max_length=16)
    parameters: _Parameters | None = None


def read_request(body: bytes, json_length: str | None) -> tuple[InferRequest, list[Source]]:
    """The request, and its images as H×W×C arrays or as the bytes of files."""
    if json_length and not json_length.isdecimal():
        raise BadInput(f"{JSON_LENGTH} must be a number")
    end = int(json_length) if json_length else len(body)
    try:
        request = InferRequest.model_validate_json(body[:end])
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the request"
        raise BadInput(f"{place}: {first['msg']}") from None
    (given,) = request.inputs
    size = given.parameters.binary_data_size if given.parameters else None
    raw = None if size is None else body[end : end + size]
    count = math.prod(given.shape) if given.datatype == "BYTES" else given.shape[0]
    if count > MOST_IMAGES:
        raise BadInput(f"a request holds at most {MOST_IMAGES:,} images, not {count:,}")
    try:
        images = _files(given, raw, count) if given.datatype == "BYTES" else _arrays(given, raw)
    except (TypeError, ValueError) as error:
        raise BadInput(f"images: {error}") from None
    return request, images


def write_response(
    request: InferRequest, tensors: Mapping[str, NDArray[Any]], **fields: str
) -> tuple[bytes, bytes]:
    """The JSON, and the raw tensors that follow it."""
    outputs, raw = [], []
    for asked in request.outputs or [_Output(name=name) for name in tensors]:
        if asked.name not in tensors:
            raise BadInput(f"there is no output {asked.name!r}. There are: {', '.join(tensors)}")
        tensor = tensors[asked.name]
        output = describe(asked.name, tensor)
        is_binary = asked.parameters.binary_data if asked.parameters else None
        if is_binary is None:
            is_binary = bool(request.parameters and request.parameters.binary_data_output)
        if is_binary:
            raw.append(_packed(tensor))
            output["parameters"] = {"binary_data_size": len(raw[-1])}
        else:
            output["data"] = tensor.ravel().tolist()
        outputs.append(output)
    identity = {} if request.id is None else {"id": request.id}
    return json.dumps({**fields, **identity, "outputs": outputs}).encode(), b"".join(raw)


def describe(name: str, tensor: NDArray[Any]) -> dict[str, Any]:
    return {"name": name, "datatype": _DATATYPES[tensor.dtype.kind], "shape": [*tensor.shape]}


def _arrays(given: _Input, raw: bytes | None) -> list[Source]:
    if len(given.shape) != 4 or given.shape[1] not in (1, 3):
        raise ValueError(f"UINT8 is N×C×H×W, with one channel or three, not {given.shape}")
    values = np.array(given.data) if raw is None else np.frombuffer(raw, np.uint8)
    if values.size != math.prod(given.shape):
        raise ValueError(f"{values.size:,} values do not fill the shape {given.shape}")
    if values.dtype.kind not in "ui" or values.min() < 0 or values.max() > 255:
        raise ValueError("UINT8 values are whole numbers from 0 to 255")
    return [*values.astype(np.uint8, copy=False).reshape(given.shape).transpose(0, 2, 3, 1)]


def _files(given: _Input, raw: bytes | None, count: int) -> list[Source]:
    """In JSON a file is base64 text. Raw, it follows its length as four bytes."""
    files: Iterator[bytes]
    if raw is None:
        texts = np.array(given.data, object).ravel()
        files = (base64.b64decode(text, validate=True) for text in texts)
    else:
        files = _unpacked(raw)
    taken: list[Source] = [*islice(files, count + 1)]
    if len(taken) != count:
        raise ValueError(f"the number of files does not match the shape {given.shape}")
    return taken


def _unpacked(raw: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(raw):
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        yield raw[start:end]


def _packed(tensor: NDArray[Any]) -> bytes:
    if tensor.dtype.kind != "O":
        return tensor.tobytes()
    texts = (text.encode() for text in tensor)
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)
