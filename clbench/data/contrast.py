"""Refuses a set of images that decodes to nearly one value, since any method would score chance on it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clbench.base.errors import UserError
from clbench.data.colours import Decoded

NARROW_LEVELS, NARROW_SHARE = 9, 0.999
"""A set is blank if this many neighbouring levels hold this share of its values."""
MOST_CLIPPED = 0.75
SAMPLED_VALUES = 16384


def levels(pixels: NDArray[Any]) -> NDArray[np.int64]:
    """How often each level occurs, among evenly spread pixels."""
    step = int((pixels.size / SAMPLED_VALUES) ** 0.5) | 1
    sample = pixels[::step, ::step]
    whole = sample if sample.dtype == np.uint8 else sample.clip(0, 255).astype(np.uint8)
    return np.bincount(whole.ravel(), minlength=256)


@dataclass
class Source:
    """The images of one task that have one type of values."""

    example: str
    prefix: str
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(256, np.int64))
    clipped: list[float] = field(default_factory=list)
    low: float = np.inf
    high: float = -np.inf

    def add(self, decoded: Decoded, counts: NDArray[np.int64]) -> None:
        self.counts += counts
        self.clipped.append(decoded.clipped)
        self.low, self.high = min(self.low, decoded.extent[0]), max(self.high, decoded.extent[1])


def refuse_blank(sources: dict[tuple[str, str], Source], partial: bool) -> None:
    """`sources` go by their task and their type of values. They are `partial` if the set has other images."""
    for (task, kind), source in sources.items():
        clipped = np.mean(source.clipped) > MOST_CLIPPED
        if clipped or (kind != "uint8" and source.low < source.high and _is_narrow(source.counts)):
            outcome = "lie mostly outside the range that is set" if clipped else "decode to nearly one value"
            black, white = f"{source.prefix}black", f"{source.prefix}white"
            own = (
                f' A task can have its own, as in {white} = {{ "{task}" = {source.high:g} }}.' if task else ""
            )
            raise UserError(
                f"The {kind} images such as {source.example} {outcome}. Their values run from {source.low:g} "
                f"to {source.high:g}. Set {black} and {white} in the scenario file to fit them.{own}"
            )
    if not partial and _is_narrow(total := np.sum([source.counts for source in sources.values()], 0)):
        raise UserError(
            f"The images, such as {next(iter(sources.values())).example}, all decode to nearly one value, "
            f"{np.argmax(total)} of 255. Check that they are not blank, and that they are not label masks."
        )


def _is_narrow(counts: NDArray[np.int64]) -> bool:
    return bool(np.convolve(counts, np.ones(NARROW_LEVELS, np.int64)).max() >= NARROW_SHARE * np.sum(counts))
