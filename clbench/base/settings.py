"""Validated settings of scenarios and strategies."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from clbench.base.errors import UserError, unknown


class Settings(BaseModel):
    """Base of every config. Fields' docstrings are what `clbench list NAME` shows."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, use_attribute_docstrings=True
    )


@dataclass(frozen=True)
class Neutral:
    """Marks a setting that was added later, as in `scale: Annotated[float, Neutral(1.0)] = 1.0`.

    `value` gives the behaviour from before the setting existed. While the setting has that value it is no
    part of any id, so earlier results keep their rows. The default may change, but `value` must not.
    """

    value: Any


def neutral_values(config: type[Settings]) -> dict[str, Any]:
    marks = ((key, mark) for key, field in config.model_fields.items() for mark in field.metadata)
    return {key: mark.value for key, mark in marks if isinstance(mark, Neutral)}


def neutral_keys(config: Settings) -> list[str]:
    """The names of the settings that have their neutral value."""
    return [key for key, value in neutral_values(type(config)).items() if getattr(config, key) == value]


S = TypeVar("S", bound=Settings)


def validate(config: type[S], values: Mapping[str, Any], owner: str, remedy: str | None = None) -> S:
    try:
        return config.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            raise unknown(f"{owner} setting", str(fault["loc"][-1]), config.model_fields) from None
        cause = f"{key} is not set" if fault["type"] == "missing" else f"{key}={fault['input']!r}"
        raise UserError(
            f"Bad {owner} setting: {cause + ': ' if key else ''}{fault['msg']}. "
            + (remedy or f"`clbench list {owner}` describes the settings.")
        ) from None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise UserError(
            f"{file} is not valid TOML: {error}. Correct it and save it as UTF-8; "
            "a path with backslashes goes in single quotes."
        ) from error
