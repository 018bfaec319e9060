"""Avalanche's objects as tensors and plain values, and back. Its own checkpoints are pickles, and fail."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import Any

import torch
from avalanche.benchmarks.utils import (
    AvalancheDataset,
    DataAttribute,
    TaskAwareSupervisedClassificationDataset,
)
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from clbench import UserError

PLAIN = (type(None), bool, int, float, str, Tensor, torch.Size, torch.device)
SEQUENCES: dict[str, Callable[[Any], Any]] = {"list": list, "tuple": tuple, "set": set}
FUNCTIONS: dict[str, Any] = {**SEQUENCES, "dict": dict, "int": int, "zeros": torch.zeros}


def dataset(x: Tensor, y: Tensor) -> Any:
    """Every sample has the task label 0: LwF distils no other."""
    labels = DataAttribute(y.tolist(), "targets")
    tasks = DataAttribute([0] * len(y), "targets_task_labels", use_in_getitem=True)
    return TaskAwareSupervisedClassificationDataset([TensorDataset(x, y)], data_attributes=[labels, tasks])


def pack(value: Any, where: str) -> Any:
    """Plain values stay. Anything else becomes a list that starts with its kind."""
    if isinstance(value, PLAIN):
        return value.detach().clone() if isinstance(value, Tensor) else value  # many are views of more
    if (kind := type(value).__name__) in SEQUENCES:
        return [kind, [pack(item, where) for item in value]]
    if isinstance(value, dict):
        factory = pack(getattr(value, "default_factory", None), where)
        return ["dict", factory, {key: pack(item, f"{where}[{key!r}]") for key, item in value.items()}]
    if isinstance(value, nn.Module):
        return ["network", value.state_dict(), value.training]
    if isinstance(value, AvalancheDataset):  # a copy, since a subset keeps its whole experience alive
        x, y = ([value[row][column] for row in range(len(value))] for column in (0, 1))
        return ["dataset", *(torch.stack(column) if column else torch.empty(0) for column in (x, y))]
    if names := [name for name, function in FUNCTIONS.items() if function is value]:
        return ["function", names[0]]
    if type(value).__module__.startswith("avalanche.") and not isinstance(value, Iterator):
        fields = {name: pack(item, f"{where}.{name}") for name, item in vars(value).items()}
        return ["object", f"{type(value).__module__}:{kind}", fields]
    raise UserError(
        f"Cannot save {where}, which is a {kind}. Name that attribute of the plugin in the strategy's "
        "`unsaved`, and make it again in `rebuild`."
    )


def unpack(value: Any, network: nn.Module) -> Any:
    """A saved module comes back as a copy of `network`."""
    match value:
        case list([kind, items]) if kind in SEQUENCES:
            return SEQUENCES[kind](unpack(item, network) for item in items)
        case list(["dict", factory, items]):
            items = {key: unpack(item, network) for key, item in items.items()}
            return defaultdict(unpack(factory, network), items) if factory else items
        case list(["network", weights, training]):
            module = copy.deepcopy(network).train(training)
            module.load_state_dict(weights)
            return module
        case list(["dataset", x, y]):
            return dataset(x, y)
        case list(["function", name]):
            return FUNCTIONS[name]
        case list(["object", name, fields]) if name.startswith("avalanche."):
            restored = object.__new__(resolve_name(name))
            vars(restored).update({field: unpack(item, network) for field, item in fields.items()})
            return restored
    return value
