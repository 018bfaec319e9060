"""Baselines that run Avalanche's own code. Nothing imports this package until one of them is used."""

from clbench import UserError

try:
    import avalanche  # noqa: F401
    import quadprog  # noqa: F401  (GEM would fail without it, but only at its first projection)
except ImportError as error:
    raise UserError(
        f"This strategy runs on Avalanche, which cannot be imported ({error}). "
        "In your clone of clbench, run: pip install '.[avalanche]'"
    ) from error
