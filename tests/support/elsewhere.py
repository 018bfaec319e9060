"""A pretended second device, on which mixing tensors with the host's fails as it would on CUDA."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE, HOST = torch.device("cpu", 1), torch.device("cpu")
MAY_MIX = {"copy_", "to", "_has_compatible_shallow_copy_type"}


class Generator(torch.Generator):
    """Stands in for torch's, which forgets the index of a CPU device."""

    def __new__(cls, device=HOST):
        return super().__new__(cls)

    def __init__(self, device=HOST):
        self.place = device

    @property
    def device(self):
        return self.place


class Elsewhere(TorchFunctionMode):
    """A tensor is on the device if its storage is marked."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name in ("__get__", "__set__"):
            attribute = getattr(function.__self__, "__name__", "")
            if attribute == "device":
                return DEVICE if _there(args[0]) else HOST
            result = function(*args, **kwargs)
            return _marked(result) if attribute == "grad" and _there(args[0]) else result

        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        places = {_there(tensor) for tensor in tensors if tensor.ndim or _there(tensor)}
        asked = [torch.device(leaf) for leaf in leaves if isinstance(leaf, torch.device)]
        if name == "cpu":
            asked = [HOST]
        if name in ("numpy", "__array__") and True in places:
            raise RuntimeError("numpy() of a tensor on the device")
        indexes_the_device = name in ("__getitem__", "__setitem__") and _there(args[0])
        if len(places) == 2 and name not in MAY_MIX and not indexes_the_device:
            raise RuntimeError(f"{name} got tensors of both devices")
        if (generator := kwargs.get("generator")) is not None:
            there = asked[0] == DEVICE if asked else True in places
            if (generator.device == DEVICE) != there:
                raise RuntimeError(f"{name} got a generator of the other device")

        result = function(*args, **kwargs)
        there = asked[0] == DEVICE if asked else _there(args[0]) if name == "copy_" else True in places
        if name in ("to", "cpu") and there != _there(args[0]):
            result = result.clone()
        return _marked(result) if there else result


def _there(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.layout == torch.strided and getattr(tensor.untyped_storage(), "elsewhere", False)


def _marked(result):
    with torch._C.DisableTorchFunction():
        for leaf in tree_leaves(result):
            if isinstance(leaf, Tensor) and leaf.layout == torch.strided:
                leaf.untyped_storage().elsewhere = True
    return result
