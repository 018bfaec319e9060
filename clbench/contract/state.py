"""Objects whose attributes are their state, in a form that loads without unpickling code."""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from clbench.base.errors import UserError


class Stateful:
    """Saves every attribute that is not `transient`, so that none can be forgotten.

    An attribute is a tensor, a plain value, a list or dict of those, a `torch.Generator`, or an object with
    `state_dict` and `load_state_dict`. The last two kinds must be created in `__init__`.
    """

    transient: ClassVar[tuple[str, ...]] = ()
    """Attributes that are not saved, besides those that base classes name."""

    def state_dict(self) -> dict[str, Any]:
        skipped = {name for base in type(self).__mro__ for name in vars(base).get("transient", ())}
        state: dict[str, Any] = {"values": {}, "objects": {}}
        for name, value in vars(self).items():
            if name in skipped:
                continue
            if isinstance(value, torch.Generator):
                state["objects"][name] = value.get_state()
            elif hasattr(value, "state_dict"):
                state["objects"][name] = value.state_dict()
            else:
                state["values"][name] = value
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, value in state["values"].items():
            setattr(self, name, _restored(getattr(self, name, None), value))
        for name, value in state["objects"].items():
            held = getattr(self, name, None)
            if held is None:
                raise UserError(
                    f"Cannot restore {type(self).__name__}.{name}, which does not exist yet. "
                    "Create it in __init__, or override load_state_dict."
                )
            if isinstance(held, torch.Generator):
                held.set_state(value)
            else:
                held.load_state_dict(value)


def _restored(held: object, saved: Any) -> Any:
    """`saved`, except that a trainable tensor stays the very object that modules and optimisers refer to."""
    if isinstance(held, Tensor) and isinstance(saved, Tensor) and held.requires_grad and saved.requires_grad:
        held.data = saved.data
        return held
    if isinstance(held, list | tuple) and isinstance(saved, list | tuple) and len(held) == len(saved):
        return type(saved)(map(_restored, held, saved))
    if isinstance(held, dict) and isinstance(saved, dict):
        for key, value in saved.items():
            saved[key] = _restored(held.get(key), value)
    return saved


def tensors(state: object, where: str = "state") -> Iterator[Tensor]:
    """The tensors in a state. Refuses whatever a checkpoint could not bring back."""
    if isinstance(state, Tensor):
        yield state
    elif isinstance(state, dict) and type(state) in (dict, OrderedDict, Counter):
        for key, value in state.items():
            yield from tensors(key, where)
            yield from tensors(value, f"{where}[{key!r}]")
    elif isinstance(state, list | tuple | set) and type(state) in (list, tuple, set, torch.Size):
        for item in state:
            yield from tensors(item, where)
    elif type(state) not in (type(None), bool, int, float, str, bytes, torch.dtype, torch.device):
        raise UserError(
            f"The strategy's {where} holds a {type(state).__name__}, which a checkpoint cannot store. Use "
            "tensors and plain values, name the attribute in `transient`, or override state_dict."
        )


def retained_bytes(state: object) -> int:
    """Counts whole storages, since a view keeps all of its storage alive."""
    storages = [tensor.untyped_storage() for tensor in tensors(state)]
    return sum({(s.device, s.data_ptr()): s.nbytes() for s in storages}.values())
