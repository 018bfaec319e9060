"""One run seed, split into independent streams."""

from clbench.base.files import fingerprint


def derive(seed: int, *purpose: str | int) -> int:
    """A 32-bit seed, which every generator in use accepts whole."""
    return int(fingerprint(seed, purpose)[:8], 16)
