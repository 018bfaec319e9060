"""Faults that the user can put right."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class UserError(Exception):
    """Its message names the cause and the remedy. The command line prints it and exits with 2."""


class DataMissing(UserError):
    """Files are missing that `clbench data fetch` can download."""


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    names = sorted(known)
    guess = get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {guess[0]!r}?" if guess else ""
    remedy = f"Choose from: {', '.join(names)}." if names else "There is none: leave it out."
    return UserError(f"Unknown {what} {name!r}.{hint} {remedy}")


def described(error: BaseException) -> str:
    """In one line. For a fault in code, with the place where it was raised."""
    if isinstance(error, UserError):
        return str(error)
    frames = [] if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
    places = [
        f" ({Path(f.filename).name}, line {f.lineno})" for f in frames if not f.filename.startswith("<")
    ]
    return f"{type(error).__name__}: {error}{places[-1] if places else ''}"
