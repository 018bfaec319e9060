"""Learning rates over the steps of a task."""

import math


def cosine(rate: float, step: int, steps: int, warmup: float = 0) -> float:
    """Rises linearly to `rate` for `warmup` steps, and then follows half a cosine to zero."""
    if step < warmup:
        return rate * min(1, (step + 1) / warmup)
    return rate * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
