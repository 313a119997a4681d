"""The families of network that an experiment can name. A new family is added to `AnyNet`."""

from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from resladder.errors import BadInput
from resladder.models.custom.settings import CustomNet
from resladder.models.lenet.settings import LeNet
from resladder.models.resnet.settings import ResNet
from resladder.models.thesis.settings import ThesisNet
from resladder.models.timm.settings import TimmNet

# CustomNet comes last, since it takes any shorthand that has a colon.
AnyNet = ThesisNet | ResNet | LeNet | TimmNet | CustomNet
FAMILY_NAMES = tuple(family.model_fields["family"].default for family in get_args(AnyNet))


def expand_shorthand(value: Any) -> Any:
    """A net's settings from its short name. Settings that name no family are a thesis net's."""
    if not isinstance(value, str):
        return {"family": "thesis", **value} if isinstance(value, dict) else value
    for family in get_args(AnyNet):
        if settings := family.from_shorthand(value):
            return settings
    raise BadInput(
        f"{value!r} is not module:factory or timm:NAME, nor one of net-1 to net-4, resnet and lenet"
    )


Net = Annotated[
    Annotated[AnyNet, Field(discriminator="family")],
    BeforeValidator(expand_shorthand, json_schema_input_type=AnyNet | str),
]
