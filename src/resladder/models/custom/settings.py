"""The setting that names a user's own net."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from resladder.models.family import Family


class CustomNet(Family):
    classifier: ClassVar[str] = "resladder.models.custom.network:CustomClassifier"
    takes_any_size: ClassVar[bool] = False

    family: Literal["custom"] = "custom"
    factory: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    """module:function. It is given those of `classes`, `channels` and `size` that it names."""

    @classmethod
    def from_shorthand(cls, text: str) -> dict[str, Any] | None:
        return {"family": "custom", "factory": text} if ":" in text else None
