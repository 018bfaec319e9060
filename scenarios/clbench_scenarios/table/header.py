"""Which columns of a table hold what."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from clbench import UserError, some

INDEX = re.compile(r"|index|unnamed: \d+|__index_level_\d+__")
"""What pandas and R call the row numbers that they save."""


class Layout(NamedTuple):
    folders: tuple[str, ...]
    """The column that each level of folders stands for."""
    wanted: str
    """`columns`, in words."""
    columns: tuple[tuple[str, ...], ...]
    """A table has exactly one column of each group."""
    optional: tuple[str, ...] = ("id",)
    renamed: Mapping[str, str] = {}
    """The table's own names for some of those."""
    preferred: Mapping[str, str] = {}
    """The same, but only where the table has such a column."""
    features: tuple[str, ...] = ()
    """Names or patterns of the columns that each hold one feature."""


class Positions(NamedTuple):
    named: dict[str, int]
    features: list[int]
    """The columns that each hold one feature, if the table has those."""


def positions(
    path: Path, header: list[str], layout: Layout, is_text: Callable[[int], bool], given: tuple[str, ...] = ()
) -> Positions:
    """Letter case does not matter. `given` are the columns that are known without being in the table."""
    names = [name.strip().lower() for name in header]
    used = [*layout.optional, *(name for group in layout.columns for name in group)]
    for ours, theirs in layout.renamed.items():
        if ours not in used or theirs.lower() not in names:
            raise UserError(
                f"columns cannot take {theirs!r} as {ours!r}. {path} has the columns {header[:12]}, and "
                f"clbench uses {', '.join(used)}."
            )
    own = {theirs.lower(): ours for ours, theirs in layout.renamed.items()}
    names = [own.get(name, "" if name in layout.renamed else name) for name in names]
    if twice := [name for name in used if names.count(name) > 1]:
        raise UserError(f"{path} has more than one column {twice[0]}. Rename or remove all but one.")
    named = {name: names.index(name) for name in used if name in names}
    rest = {i: name for i, name in enumerate(names) if name not in used and not INDEX.fullmatch(name)}
    wide = "features" in used and "label" in named and not {"image", "features"} & set(named)
    features = _features(path, rest, layout.features, is_text) if wide else []
    present = {*named, *given, *(["features"] if features else [])}
    if any(len(set(group) & present) != 1 for group in layout.columns):
        raise UserError(
            f"{path} has the columns {header[:12]}. It needs {layout.wanted}; in a CSV file their names are "
            "the first line. If they have other names, say so in the scenario file, as in "
            'columns = { label = "class" }.'
        )
    return Positions(named, features)


def _features(
    path: Path, names: dict[int, str], patterns: tuple[str, ...], is_text: Callable[[int], bool]
) -> list[int]:
    """Beside numbered columns such as f0 and f1, text is left out, and another number may be a copy of the
    label."""
    if patterns:
        if stray := [p for p in patterns if not any(fnmatchcase(name, p.lower()) for name in names.values())]:
            raise UserError(f"{path} has no column {some(stray)}. Correct `features` in the scenario file.")
        return [i for i, name in names.items() if any(fnmatchcase(name, p.lower()) for p in patterns)]
    stems = {i: re.sub(r"\d+", "*", name) for i, name in names.items()}
    ((stem, count),) = Counter(stems.values()).most_common(1) or [("", 0)]
    if count < 2 or count < len(names) / 2:
        return list(names)
    if others := [names[i] for i in names if stems[i] != stem and not is_text(i)]:
        raise UserError(
            f"{path} has the columns {stem}, and also {some(others)}. Say which are the features in the "
            f'scenario file, as in features = ["{stem}"].'
        )
    return [i for i in names if stems[i] == stem]
