"""The Learn++ paper's member, which has nothing to set."""

from typing import Any, ClassVar, Literal

from resladder.errors import BadInput
from resladder.models.family import Family


class LeNet(Family):
    """The Learn++ paper's member: two small convolutions, and a distance for each class."""

    classifier: ClassVar[str] = "resladder.models.lenet.network:LeNetClassifier"
    takes_any_size: ClassVar[bool] = False
    has_curvature: ClassVar[bool] = True

    family: Literal["lenet"] = "lenet"

    @classmethod
    def from_shorthand(cls, text: str) -> dict[str, Any] | None:
        return {"family": "lenet"} if text == "lenet" else None

    def check_size(self, size: int) -> None:
        if size not in (28, 32):
            raise BadInput("lenet takes 28 or 32 px")
