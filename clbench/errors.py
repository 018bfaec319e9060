"""Faults that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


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
