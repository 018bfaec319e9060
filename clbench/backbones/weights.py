"""Finds a network's weights in a checkpoint. No layer may stay random, and none of the backbone's go
unused."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from timm.models import load_state_dict
from torch import Tensor, nn

from clbench.base.errors import UserError
from clbench.base.progress import some

State = dict[str, Tensor]

HEADS = re.compile(
    r"(\w*head\w*|fc|linear|last_linear|classif\w*|\w*proj\w*|pred\w*|decoder\w*|aux\w*|mask_token|prototypes|"
    r"queue\w*|criterion|loss\w*)(\.|$)",
    re.IGNORECASE,
)
"""What a checkpoint may hold besides the backbone: a classifier, or the parts that pretraining added."""


def read(file: Path) -> State:
    """Nested dicts become names with dots. As in timm, averaged weights are preferred where there are any."""
    return dict(_flattened(load_state_dict(str(file), weights_only=True), ""))


def _flattened(state: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Tensor]]:
    for key, value in state.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, Tensor):
            yield f"{prefix}{key}", value


def below(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def part_for(network: nn.Module, state: State, file: Path, part: str | None) -> State:
    """Training libraries put a prefix such as `backbone.` before each name. `part` chooses among several."""
    if part:
        if not (chosen := below(state, f"{part.rstrip('.')}.")):
            tops = sorted({key.partition(".")[0] for key in state})
            raise UserError(f"{file} has no part {part!r}. Its names start with: {some(tops, 8)}.")
        state = chosen
    wanted = set(_needed(network))
    counts: dict[str, int] = {"": 0}
    for key in state:
        for start in (0, *(match.end() for match in re.finditer(r"\.", key))):
            counts[key[:start]] = counts.get(key[:start], 0) + (key[start:] in wanted)
    best = [prefix for prefix, count in counts.items() if count == max(counts.values())]
    if "" in best:
        return state
    if len(best) > 1:
        names = [f"{part or ''}.{prefix}".strip(".") for prefix in best]
        raise UserError(
            f"{file} holds several such networks: {some(names)}. Name one after the file, as in "
            f"{file.name}#{names[0]}."
        )
    return below(state, best[0])


def _needed(network: nn.Module) -> State:
    return {key: value for key, value in network.state_dict().items() if "num_batches_tracked" not in key}


def fits(network: nn.Module, state: State) -> bool:
    return all(key in state and state[key].shape == value.shape for key, value in _needed(network).items())


def load(network: nn.Module, state: State, file: Path) -> None:
    if missing := [key for key in _needed(network) if key not in state]:
        raise ValueError(f"{file} lacks {some(missing)}. It has {some(list(state), 3)}.")
    own = network.state_dict()  # it carries the layers' versions, which MNASNet insists on
    derived = {name for name, _ in network.named_buffers()}
    if spare := [key for key in state if key not in own and key not in derived and not HEADS.match(key)]:
        raise ValueError(f"{file} has layers that the architecture lacks: {some(spare)}.")
    own.update({key: value for key, value in state.items() if key in own})
    network.load_state_dict(own)
