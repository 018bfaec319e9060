"""Keeps freed memory for the next step.

glibc hands large blocks back to the system, which then zeroes them page by page when they are next used. On
the CPU, that takes nearly half of the time of a small network's training step.
"""

import ctypes
import gc
import platform
import sys

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**30


def reuse_memory() -> None:
    """glibc cannot undo this, so it is only for the processes that clbench starts, and never for a
    notebook."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        libc.mallopt(M_MMAP_MAX, 0)


def release_memory() -> None:
    """Hands back what a finished run has freed, so that it does not count as the next run's memory."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
