"""The bases of every typed setting and stored document."""

import json
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from resladder import limits
from resladder.errors import BadInput
from resladder.migrations import migrate


class Model(BaseModel):
    """Immutable, and strict about unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def overlaid(self, *layers: Self | None) -> Self:
        """A copy that takes every field that a later layer sets explicitly."""
        return self.replace(
            **{
                name: getattr(layer, name)
                for layer in layers
                if layer is not None
                for name in layer.model_fields_set
            }
        )


class Document(Model):
    """A stored format. One from an earlier release is migrated, and one from a later is refused."""

    NEWEST_FORMAT: ClassVar[int] = 3
    format: int = 3

    @classmethod
    def parse(cls, text: str | bytes, origin: object) -> Self:
        try:
            fields = json.loads(text)
            version = fields["format"]
            if version <= cls.NEWEST_FORMAT:
                migrate(fields)
                return cls.model_validate(fields)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UnreadableDocument(f"{origin} is damaged: {error}") from error
        raise BadInput(
            f"{origin} has format {version}, and this release reads up to "
            f"{cls.NEWEST_FORMAT}. Upgrade resladder to open it."
        )

    def encode(self) -> bytes:
        return self.model_dump_json(indent=1).encode()


class UnreadableDocument(BadInput):
    """A stored document that is not valid in its own format."""


def check_name(name: str) -> str:
    """Names become folders in the store, so each must be one visible path component."""
    if not name.strip(". ") or "/" in name or "\\" in name or not name.isprintable():
        raise BadInput(f"{name!r} cannot be a name: use printable text with no slash")
    if len(name.encode()) > 200:
        raise BadInput(f"the name {name[:30]!r}… is longer than 200 bytes")
    return name


def is_name(name: str) -> bool:
    try:
        check_name(name)
    except BadInput:
        return False
    return True


def _read_exponent(value: Any) -> Any:
    if isinstance(value, str) and "e" in value.lower() and value[0].isdigit():
        return float(value)
    return value


Name = Annotated[str, AfterValidator(check_name)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_read_exponent)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Size = Annotated[int, Field(gt=0, le=limits.RUNG_PIXELS)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
