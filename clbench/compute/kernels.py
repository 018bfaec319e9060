"""Speeds up a frozen network without changing what it computes."""

from functools import cache

import torch
from torch import Tensor, nn

from clbench.compute.operators import Linear, packed_linear


def streamline(network: nn.Module, device: torch.device) -> nn.Module:
    # bfloat16 has too few digits for the pixels of a dark image, so the first layer stays in float32.
    if device.type != "mps" and (
        stem := next((m for m in network.modules() if isinstance(m, nn.Conv2d)), None)
    ):
        stem.forward = torch.autocast(device.type, enabled=False)(stem.forward)  # type: ignore[method-assign]
    if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_f"):
        for module in network.modules():
            if type(module) is nn.Linear:
                module.forward = _packed(module)  # type: ignore[method-assign,assignment]
    return network


def choose_attention(network: nn.Module, device: torch.device, precision: str) -> None:
    """In bfloat16 on the CPU, two plain products take half the time of the fused kernel."""
    for module in network.modules():
        if (device.type, precision) == ("cpu", "bfloat16") and hasattr(module, "fused_attn"):
            module.fused_attn = False  # type: ignore[assignment]


def _packed(linear: nn.Linear) -> Linear:
    """Without oneDNN, float32 goes through MKL. That leaves the AVX-512 of AMD processors unused, and is then
    less than half as fast. On a processor without AVX-512, MKL is the faster one."""

    @cache
    def layer(dtype: torch.dtype) -> Linear:
        return packed_linear(linear.weight.to(dtype), None if linear.bias is None else linear.bias.to(dtype))

    def forward(x: Tensor) -> Tensor:
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        return layer(dtype)(x.to(dtype))

    return forward
