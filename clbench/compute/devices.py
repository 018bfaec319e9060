"""Chooses the device, and explains a GPU that is there but cannot be used."""

import os
import re
import shutil
import subprocess
from contextlib import suppress

import torch

from clbench.base.errors import UserError
from clbench.base.progress import note
from clbench.compute.hardware import is_out_of_memory

CUDA_13_DRIVER, CUDA_12_DRIVER, CUDA_13_CARDS = 580, 525, (7, 5)
"""The oldest drivers and cards that PyTorch's builds for these versions of CUDA work with."""


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise UserError(f"Unknown device {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("This machine has no Apple GPU that PyTorch can use. Use --device cpu.")
    if name in ("cpu", "mps"):
        return torch.device(name)
    if torch.cuda.is_available():
        count = torch.cuda.device_count()
        if (given := name.partition(":")[2]) and int(given) >= count:
            raise UserError(f"There is no {name}. Choose from cuda:0 to cuda:{count - 1}.")
        for index in [int(given)] if given else range(count):
            if not (fault := _probe(index)):
                return torch.device("cuda", index)
    else:
        fault = _unseen_gpu()
    if name != "auto":
        built = "PyTorch finds no CUDA GPU" if torch.version.cuda else "this PyTorch was built without CUDA"
        raise UserError(
            f"Cannot use --device {name}: {fault or built + '.'} Use --device cpu to go on without it."
        )
    if fault:
        note(f"Using the CPU, because {fault}")
    return torch.device("cpu")


def companions(name: str, chosen: torch.device) -> list[torch.device]:
    """The chosen device and, unless the user named one GPU, all the other visible ones that work."""
    if chosen.type != "cuda" or ":" in name:
        return [chosen]
    kind = torch.cuda.get_device_capability(chosen)
    others = (index for index in range(torch.cuda.device_count()) if index != chosen.index)
    # A probe takes memory on the card, so one of the same kind is taken on trust.
    return [
        chosen,
        *(
            torch.device("cuda", i)
            for i in others
            if torch.cuda.get_device_capability(i) == kind or not _probe(i)
        ),
    ]


def _probe(index: int) -> str | None:
    """What is wrong with a card that PyTorch lists. It lists even those for which it has no kernels."""
    try:
        torch.cuda.init()  # its memory statistics cannot be reset before
        torch.ones(1, device=torch.device("cuda", index)).add(1).item()
    except RuntimeError as error:
        card, capability = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
        if is_out_of_memory(error):
            return f"the memory of cuda:{index} ({card}) is full. Stop the programs that nvidia-smi lists."
        if "no kernel image" not in str(error):
            return f"cuda:{index} ({card}) does not work: {str(error).splitlines()[0]}."
        level = ".".join(map(str, capability))
        remedy = _install(capability < CUDA_13_CARDS)
        return f"this PyTorch has no kernels for the {card} (compute capability {level}). {remedy}"
    return None


def _unseen_gpu() -> str | None:
    """Why PyTorch does not list a card that the driver knows."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (tool := shutil.which("nvidia-smi")):
        return None
    with suppress(OSError, subprocess.TimeoutExpired):
        query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=False)
        if not (found := re.match(r"(.+), (\d+)\.", answer.stdout)):
            return None
        card, driver = found[1], int(found[2])
        too_old, remedy = (
            f"the driver of the {card}, version {driver}, is too old",
            _install(driver < CUDA_13_DRIVER),
        )
        if driver < CUDA_12_DRIVER:
            return f"{too_old}. Install version {CUDA_13_DRIVER} or newer."
        if not torch.version.cuda:
            return f"this PyTorch was built without CUDA, so it cannot use the {card}. {remedy}"
        if driver < CUDA_13_DRIVER and not torch.version.cuda.startswith("12."):
            return f"{too_old} for CUDA {torch.version.cuda}. {remedy}"
        return f"PyTorch does not find the {card}. Check CUDA_VISIBLE_DEVICES."
    return None


def _install(older: bool) -> str:
    index = f"https://download.pytorch.org/whl/{'cu126' if older else 'cu130'}"
    return (
        f"Install a build that fits: `pip install --force-reinstall torch torchvision --index-url {index}`."
    )
