"""Messages and progress bars. Both go to stderr, which leaves stdout to results."""

import sys
from typing import Any

from tqdm import tqdm


def note(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def bar(title: str, total: int | None, unit: str, done: int = 0) -> "tqdm[Any]":
    """A bar whose time left comes from the mean rate, since work arrives in bursts. Logs get few lines."""
    pause = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        smoothing=0,
        mininterval=pause,
        maxinterval=max(pause, 10),
        miniters=1,
        dynamic_ncols=True,
        delay=0.5,
    )


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 3 * 86400 else f"{seconds / 86400:.0f} days"


def some(names: list[str], limit: int = 5) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
