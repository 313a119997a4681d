"""Opening a model: an ONNX file, a run, or an @NAME. A file needs neither torch nor the store."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from resladder.errors import BadInput
from resladder.extras import naming_extras
from resladder.serving.net import OnnxNet
from resladder.serving.predictor import Predictor

if TYPE_CHECKING:
    from resladder.runs.results import Results
    from resladder.serving.origin import Origin
    from resladder.store import Store

    StoreLike = Store | str | PathLike[str] | None


@naming_extras()
def load_model(
    results: "Results | str | PathLike[str]", arm: str | None = None, *, store: "StoreLike" = None
) -> Predictor:
    """The model of a run, given as its results, its name or an @NAME, or that of an ONNX file.

    The default arm is the ensemble, or else the best on validation.
    """
    if isinstance(results, str | PathLike) and is_file(results, store):
        if arm:
            raise BadInput(f"{results} holds one model, so it takes no --arm")
        return load_file(Path(results), store)
    from resladder.runs.results import Results
    from resladder.serving.runs import load_run

    if not isinstance(results, Results):
        results = Results.read(open_store(store), str(results))
    return load_run(results, arm)


def is_file(model: str | PathLike[str], store: "StoreLike" = None) -> bool:
    """Whether a model is given as a file, and not as the name of a run."""
    if not isinstance(model, str) or Path(model).name != model:
        return True
    if not model.lower().endswith((".onnx", ".pt2", ".safetensors")):
        return False
    return Path(model).exists() or not open_store(store).runs.find(model)


def load_file(path: Path, store: "StoreLike" = None) -> Predictor:
    if not path.is_file():
        raise BadInput(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.suffix.lower() in (".pt2", ".safetensors"):
        raise BadInput(f"{path} is for PyTorch. Give an .onnx file, or the run's name")
    net = OnnxNet(path)

    def find_origin() -> "Origin | None":
        from resladder.serving.origin import Origin

        return Origin.find(open_store(store).artifacts, net.card.artifact)

    return Predictor(str(path), net.card, net, find_origin)


def open_store(store: "StoreLike") -> "Store":
    from resladder.store import Store

    return store if isinstance(store, Store) else Store(store)
