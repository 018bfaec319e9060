"""Other values for a strategy's settings, with which a check can tell when each setting is read."""

from collections.abc import Iterator
from enum import Enum
from typing import Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError


def another_value(config: BaseModel, key: str) -> dict[str, object]:
    """Returns the setting with another valid value, or no setting if none of the usual guesses is valid."""
    values = config.model_dump()
    for guess in _guesses(getattr(config, key), type(config).model_fields[key].annotation):
        try:
            changed = type(config).model_validate(values | {key: guess})
        except ValidationError:
            continue
        if getattr(changed, key) != getattr(config, key):
            return {key: guess}
    return {}


def _guesses(value: object, annotation: object) -> Iterator[object]:
    for kind in (annotation, *get_args(annotation)):
        if get_origin(kind) is Literal:
            yield from get_args(kind)
    if isinstance(value, Enum):
        yield from type(value)
    elif isinstance(value, int | float):
        yield from (value * 10, value / 10, value + 1, value - 1)
    yield from (1, 0.5, 0)
