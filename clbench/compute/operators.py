"""The only module that calls torch's private operators.

Any release of torch may change or drop them. So each is tried once on a small example, and public operators
take its place unless it gives their result.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

Linear = Callable[[Tensor], Tensor]


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T. On AMD processors oneDNN does this twice as fast as the MKL behind `@`."""
    if a.dtype == torch.float32 and a.is_cpu and _onednn_works(torch.float32):
        return _onednn(a.contiguous(), b.contiguous(), None)
    return a @ b.T


def packed_linear(weight: Tensor, bias: Tensor | None) -> Linear:
    """A frozen linear layer on the CPU, with its weights laid out once for oneDNN."""
    if not _onednn_works(weight.dtype):
        return lambda x: nn.functional.linear(x, weight, bias)
    packed = _pack(weight)
    return lambda x: _onednn(x, packed, bias)


def for_each(method: str, targets: Sequence[Tensor], *others: Sequence[Tensor], **scalars: float) -> None:
    """Calls an in-place method such as `lerp_` on every tensor of a list, in a few kernels for all of
    them."""
    if _fused_works(method, len(others), tuple(scalars)):
        _fused(method, targets, others, scalars)
    else:
        _one_by_one(method, targets, others, scalars)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")  # type: ignore[no-any-return]


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, 1024)  # type: ignore[no-any-return]


def _fused(method: str, targets: Sequence[Tensor], others: Any, scalars: dict[str, float]) -> None:
    getattr(torch, f"_foreach_{method}")(targets, *others, **scalars)


def _one_by_one(method: str, targets: Sequence[Tensor], others: Any, scalars: dict[str, float]) -> None:
    for target, *rest in zip(targets, *others, strict=True):
        getattr(target, method)(*rest, **scalars)


def _example(dtype: torch.dtype = torch.float32) -> Tensor:
    """Small whole numbers, whose sums and products are exact in every precision."""
    return (torch.arange(24) % 5 - 2).view(4, 6).to(dtype)


@cache
def _onednn_works(dtype: torch.dtype) -> bool:
    x, weight, bias = _example(dtype), _example(dtype)[1:], _example(dtype)[0, :3]
    try:
        expected = (x.double() @ weight.double().T).to(dtype)
        plain, packed = _onednn(x, weight, None), _onednn(x, _pack(weight), bias)
        return torch.equal(plain, expected) and torch.equal(packed, expected + bias)
    except Exception:
        return False


@cache
def _fused_works(method: str, lists: int, keywords: tuple[str, ...]) -> bool:
    found, expected = [_example()], [_example()]
    others, scalars = [[_example().flip(0)]] * lists, dict.fromkeys(keywords, 0.25)
    _one_by_one(method, expected, others, scalars)
    try:
        _fused(method, found, others, scalars)
    except Exception:
        return False
    return torch.equal(found[0], expected[0])
