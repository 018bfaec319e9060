"""The device a run uses, and what the record says about the machine."""

import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import psutil
import torch

from clbench.base.errors import UserError
from clbench.records.schema import Environment

PACKAGES = ("clbench", "torch", "torchvision", "timm", "numpy", "pillow")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise UserError(f"Unknown device {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("This machine has no Apple GPU that PyTorch can use. Use --device cpu.")
    if not name.startswith("cuda"):
        return torch.device(name)
    if not torch.cuda.is_available():
        cause, remedy = (
            ("PyTorch finds no CUDA GPU", "check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES")
            if torch.version.cuda
            else ("this PyTorch was built without CUDA", "install a CUDA build of PyTorch")
        )
        raise UserError(f"Cannot use --device {name}: {cause}. Use --device cpu, or {remedy}.")
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        raise UserError(f"There is no {name}. Choose from cuda:0 to cuda:{count - 1}.")
    torch.cuda.init()  # its memory statistics cannot be reset before
    return torch.device("cuda", index)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return psutil.virtual_memory().total


def require_memory(device: torch.device, size: float, remedy: str) -> None:
    """Refuse work that cannot fit, before the system kills the process for it."""
    if size > (total := total_memory(device)):
        raise UserError(f"This needs {size / 1e9:,.1f} GB, but {device} has {total / 1e9:.1f} GB. {remedy}")


@contextmanager
def explaining_memory(device: torch.device) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search(
            "out of memory|can't allocate memory", str(error)
        ):
            raise
        raise UserError(
            f"The run on {device} ran out of memory. Stop other programs there, or use a smaller model "
            "or batch_size. The same command resumes from the last checkpoint."
        ) from error


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())


def environment(device: torch.device, libraries: dict[str, str]) -> Environment:
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES} | libraries
    if device.type == "cuda":
        versions["cuda"] = str(torch.version.cuda)
    return Environment(
        device=device.type,
        hardware=device_name(device),
        threads=torch.get_num_threads(),
        system=f"{platform.system()} {platform.machine()}",
        versions=versions,
    )
