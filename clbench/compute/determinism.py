"""Control of the global generators and kernels, so that one seed gives one result."""

import os
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch


def generator_states(device: torch.device) -> dict[str, Any]:
    """The global generators' states, as tensors and plain values."""
    name, key, *rest = np.random.get_state()
    states = {
        "python": random.getstate(),
        "numpy": (name, np.asarray(key).tolist(), *rest),
        "torch": torch.get_rng_state(),
    }
    if device.type != "cpu":
        states["device"] = torch.get_device_module(device).get_rng_state(device)
    return states


def restore_generators(states: dict[str, Any], device: torch.device) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(states["device"], device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators. Afterwards they go on as if nothing had been drawn."""
    before = generator_states(device)
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)  # torch.manual_seed would also reseed the devices of others
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(
            torch.Generator(device).manual_seed(seed).get_state(), device
        )
    try:
        yield
    finally:
        restore_generators(before, device)


@contextmanager
def exact_kernels(device: torch.device, deterministic: bool = True) -> Iterator[None]:
    """Full-width float32 arithmetic and, on CUDA, only deterministic kernels unless told otherwise.

    Afterwards torch's global flags are as they were, even if a plugin has changed them in between.
    """
    backends: Any = torch.backends
    filling: Any = torch.utils.deterministic
    with ExitStack() as undo:
        undo.enter_context(torch.enable_grad())
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        undo.callback(_set_determinism, _determinism())
        _change(undo, filling, "fill_uninitialized_memory", False)  # a kernel for each allocation
        _change(undo, backends.cudnn, "benchmark", False)
        _change(undo, backends.cudnn, "deterministic", True)
        _full_float32(undo, device)
        if device.type == "cuda":
            _deterministic_cuda(undo, deterministic)
            undo.enter_context(torch.cuda.device(device))
        yield


def _determinism() -> tuple[bool, bool]:
    return torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()


def _set_determinism(mode: tuple[bool, bool]) -> None:
    if mode != _determinism():  # setting it imports the compiler, which takes over a second
        torch.use_deterministic_algorithms(mode[0], warn_only=mode[1])


def _change(undo: ExitStack, holder: object, name: str, value: object) -> None:
    undo.callback(setattr, holder, name, getattr(holder, name))
    setattr(holder, name, value)


def _full_float32(undo: ExitStack, device: torch.device) -> None:
    """torch has two sets of switches for this, and reading the older set raises an error if they disagree.

    The newer switches form a tree, in which "none" inherits. Cleared from the top, each shows its own value.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    switches = [backends, cudnn, backends.cuda.matmul, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    switches += [cudnn.conv, cudnn.rnn] if device.type == "cuda" else []
    shown = [switch.fp32_precision for switch in switches]

    def inherit_again() -> None:  # cuDNN's start with a value that reads as "tf32", and yet inherits
        for switch, before in zip(switches, shown, strict=True):
            if switch.fp32_precision != before:
                switch.fp32_precision = "none"

    def clear() -> None:
        for switch in switches:
            switch.fp32_precision = "none"
        cudnn.allow_tf32 = False

    undo.callback(inherit_again)
    for switch in switches:
        _change(undo, switch, "fp32_precision", "none")
    undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")
    if device.type == "cuda":
        try:
            allowed = cudnn.allow_tf32
        except RuntimeError:  # it disagrees with the cleared switches
            allowed = True
        undo.callback(setattr, cudnn, "allow_tf32", allowed)
        clear()
        undo.enter_context(cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False))
        undo.callback(clear)  # leaving `flags` reads the older switch


def _deterministic_cuda(undo: ExitStack, wanted: bool) -> None:
    if "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        undo.callback(os.environ.pop, "CUBLAS_WORKSPACE_CONFIG", None)
    torch.use_deterministic_algorithms(wanted)
