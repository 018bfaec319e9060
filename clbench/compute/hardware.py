"""What a device can do and hold, and what the record says about the machine."""

import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import psutil
import torch
from torch import Tensor

from clbench.base.errors import UserError
from clbench.records.schema import Environment

PACKAGES = ("clbench", "torch", "torchvision", "timm", "numpy", "pillow")


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fast_precisions(device: torch.device) -> list[str]:
    """The 16-bit types to try on the device. bfloat16 comes first, since it has the range of float32."""
    if not has_bfloat16(device):
        return []
    return ["bfloat16", "float16"] if device.type == "cuda" else ["bfloat16"]


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def to_device(x: Tensor, device: torch.device) -> Tensor:
    """Copies from the host. On CUDA, the host does not wait for the device to catch up.

    Elsewhere it must wait: on MPS, such a copy can read the source after it was freed.
    """
    if device.type == "cuda" and x.is_cpu:
        return x.pin_memory().to(device, non_blocking=True)
    return x.to(device)


def available_memory(device: torch.device) -> int:
    """On CUDA, what neither other programs nor this one's tensors take. The host can page others out."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().total


def require_memory(device: torch.device, size: float, remedy: str) -> None:
    """Refuse work that cannot fit, before the system kills the process for it."""
    if size > (most := available_memory(device)):
        has = f"{most / 1e9:.1f} GB" + (" free" if device.type == "cuda" else "")
        raise UserError(f"This needs {size / 1e9:,.1f} GB, but {device} has {has}. {remedy}")


def is_out_of_memory(error: BaseException) -> bool:
    described = re.search("out of memory|can't allocate memory|STATUS_ALLOC_FAILED", str(error))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(described))


@contextmanager
def explaining_limits(device: torch.device) -> Iterator[None]:
    """Turns the errors that come from the device, and not from a fault in the code, into advice."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise UserError(
                f"The run on {device} ran out of memory. Stop other programs there, or use a smaller model "
                "or batch_size. The same command resumes from the last checkpoint."
            ) from error
        if kernel := re.match(r"(.*) does not have a deterministic implementation", str(error)):
            raise UserError(
                f"This network needs the kernel {kernel[1]}, which has no deterministic form on CUDA. Add "
                "--set deterministic=false to allow it. That is recorded, and one seed may then give "
                "different results. A strategy of your own needs that setting in its Config."
            ) from error
        raise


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
