"""Validated settings of scenarios and strategies."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from clbench.errors import UserError, unknown


class Settings(BaseModel):
    """Base of every config. Fields' docstrings are what `clbench list NAME` shows."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, use_attribute_docstrings=True
    )


S = TypeVar("S", bound=Settings)


def validate(config: type[S], values: Mapping[str, Any], owner: str) -> S:
    try:
        return config.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            raise unknown(f"{owner} setting", key, config.model_fields) from None
        cause = f"{key} is not set" if fault["type"] == "missing" else f"{key}={fault['input']!r}"
        raise UserError(
            f"Bad {owner} setting: {cause + ': ' if key else ''}{fault['msg']}. "
            f"`clbench list {owner}` describes the settings."
        ) from None
