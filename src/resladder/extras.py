"""Saying what to install when an optional library is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from resladder.errors import BadInput

EXTRAS = {
    "train": ("torch", "timm", "scipy", "psutil", "pyarrow", "tensorboardX"),
    "predict": ("onnxruntime",),
    "s3": ("boto3", "botocore"),
    "serve": ("starlette", "uvicorn"),
    "onnx": ("onnx", "onnxscript"),
    "kubernetes": ("kubernetes",),
    "argo": ("hera",),
    "kfp": ("kfp",),
    "dicom": ("pydicom",),
    "heic": ("pillow_heif",),
    "mlflow": ("mlflow",),
    "sweep": ("optuna",),
}
"""The modules that each extra in pyproject.toml adds."""


def require(extra: str) -> None:
    """Refuse to begin work that would later fail for want of an extra. It imports nothing."""
    for module in EXTRAS[extra]:
        if not find_spec(module):
            raise _missing(module, extra)


@contextmanager
def naming_extras() -> Iterator[None]:
    """Turn the failed import of an optional library into BadInput. It is also a decorator."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        for extra, modules in EXTRAS.items():
            if module in modules:
                raise _missing(module, extra) from None
        raise


def _missing(module: str, extra: str) -> BadInput:
    return BadInput(f"{module} is not installed. Run `pip install 'resladder[{extra}]'`")
