"""Finds evaluation samples that are copies of training samples."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from clbench.base.progress import some
from clbench.data.inputs import Inputs

DISTINCT_VALUES = 16
"""A row of features with fewer, such as counts or indicators, can equal another by chance."""
LEAST_COPIED_SPLIT = 20


class Repeats(NamedTuple):
    copies: list[int]
    by_chance: list[int]


def repeats(inputs: Inputs, tasks: Sequence[Sequence[int]], held: Sequence[int]) -> Repeats:
    """The rows of `held` that equal a row of one of the `tasks`.

    How often training rows repeat within a task shows how many matches chance explains. If there are clearly
    more, or if the two splits are the very same rows, they are all taken for copies.
    """
    identities = inputs.identities
    counts = [Counter(identities[row] for row in rows) for rows in tasks]
    known: set[Hashable] = set().union(*counts)
    matches = [row for row in held if identities[row] in known]
    if inputs.are_images or not matches:
        return Repeats(matches, [])
    values = inputs.load()
    doubtful = [row for row in matches if len(np.unique(values[row])) < DISTINCT_VALUES]
    repeated = sum(count for counter in counts for count in counter.values() if count > 1)
    expected = len(held) * min(1, len(tasks) * (repeated + 1) / sum(map(len, tasks)))
    same = len(held) >= LEAST_COPIED_SPLIT and Counter(identities[row] for row in held) == sum(
        counts, Counter()
    )
    if same or len(doubtful) > expected + 4 * expected**0.5:
        return Repeats(matches, [])
    return Repeats(sorted(set(matches) - set(doubtful)), doubtful)


def without_leaks(
    inputs: Inputs, ids: Sequence[str], tasks: Sequence[str | None]
) -> tuple[list[int], list[str]]:
    """The rows to keep, and notes on those that repeat training rows. An evaluation row has None as its
    task."""
    rows: dict[str | None, list[int]] = {}
    for row, task in enumerate(tasks):
        rows.setdefault(task, []).append(row)
    held = rows.pop(None, [])
    copies, by_chance = repeats(inputs, list(rows.values()), held)
    notes = []
    if copies:
        names = some([ids[row] for row in copies], 3)
        notes.append(f"Not scored, because the same sample is in the training split: {names}.")
    if by_chance:
        notes.append(
            f"Evaluation rows that equal a training row: {len(by_chance):,} of {len(held):,}. They are "
            "scored, since rows of so few distinct values can be equal by chance."
        )
    return sorted(set(range(len(ids))) - set(copies)), notes


def copied_rows(inputs: Inputs, tasks: Sequence[Sequence[int]], held: Sequence[int]) -> list[int]:
    """The rows of the `tasks` that are copies of rows in `held`."""
    copied = {inputs.identities[row] for row in repeats(inputs, tasks, held).copies}
    return [row for rows in tasks for row in rows if inputs.identities[row] in copied]
