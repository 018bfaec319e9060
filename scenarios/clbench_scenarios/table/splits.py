"""Which rows of a table are trained on and which are scored, and the order of its tasks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from clbench import UserError, some
from clbench_scenarios.table.columns import Columns

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["val", "valid", "validation", "dev"], "val")
NUMBER = re.compile(r"((?:^-)?\d+(?:\.\d+)?)")


def rows_by_split(columns: Columns) -> dict[str, list[int]]:
    if not len(columns.table):
        raise UserError(f"{columns.path} has no rows. Add a train split and a val or test split.")
    rows: dict[str, list[int]] = {"train": [], "val": [], "test": []}
    for row, split in enumerate(columns.text("split")):
        if split.lower() not in SPLITS:
            raise UserError(f"{columns.where(row)} has the split {split!r}. Use train, val or test.")
        rows[SPLITS[split.lower()]].append(row)
    return rows


def chosen(rows: dict[str, list[int]], evaluation: str | None) -> dict[int, str]:
    """The split of each row that is used, in the table's order."""
    name = evaluation if evaluation in ("val", "test") else "test" if rows["test"] else "val"
    scored = rows["val"] + rows["test"] if evaluation == "both" else rows[name]
    return dict(sorted({**dict.fromkeys(rows["train"], "train"), **dict.fromkeys(scored, name)}.items()))


def labelled_splits(
    columns: Columns, labels: Sequence[Sequence[str]], tasks: Sequence[str], evaluation: str | None
) -> tuple[dict[int, str], list[str]]:
    """As `chosen`, for rows with labels, and notes on the rows that are left out."""
    rows, notes = rows_by_split(columns), []
    trained = {label for row in rows["train"] for label in labels[row]}
    withheld = {"", "-1"} - trained
    if not evaluation and rows["val"] and rows["test"]:
        if all(set(labels[row]) <= withheld for row in rows["test"]):
            rows["test"] = []
            notes.append("The test rows have no labels, so the val rows are scored.")
        elif unscored := _only_validated(rows, labels, tasks):
            raise UserError(
                f"In {columns.path}, {some(unscored)} has val rows but no test rows, so it would never be "
                'evaluated. Say which rows to score: evaluation = "both", "val" or "test".'
            )
    splits = chosen(rows, evaluation)
    for row in splits:
        if "-1" in withheld and "-1" in labels[row]:
            raise UserError(
                f"{columns.where(row)} has the label -1, which marks a missing label. Fill it in or remove "
                "the row."
            )
    return splits, notes


def _only_validated(
    rows: dict[str, list[int]], labels: Sequence[Sequence[str]], tasks: Sequence[str]
) -> list[str]:
    """The tasks that val rows cover and test rows do not, by the rows' tasks or else by their classes."""
    named = {split: {tasks[row] for row in members} for split, members in rows.items()}
    seen = {split: {label for row in members for label in labels[row]} for split, members in rows.items()}
    classes: dict[str, set[str]] = defaultdict(set)
    for row in rows["train"]:
        classes[tasks[row]].update(labels[row])
    return [
        f"the task {task}"
        for task, own in classes.items()
        if (task in named["val"] - named["test"] and "" not in named["test"])
        or (own & seen["val"] and not own & seen["test"])
    ]


def task_order(tasks: Sequence[str], given: Sequence[str | int]) -> tuple[list[str], list[str]]:
    """The order of the training rows' `tasks`, and a note if the rows leave it to chance."""
    names = list(dict.fromkeys(tasks))
    if given:
        if sorted(map(str, given)) != sorted(names):
            raise UserError(f"task_order must name each task once. The tasks are: {some(names, 20)}.")
        return list(map(str, given)), []
    parts = [NUMBER.split(name) for name in names]
    if len({len(part) for part in parts}) == 1:
        varying = [i for i, column in enumerate(zip(*parts, strict=True)) if len(set(column)) > 1]
        if len(varying) == 1 and varying[0] % 2:  # the names differ in one number alone
            return sorted(names, key=lambda name: float(NUMBER.split(name)[varying[0]])), []
        if all(re.fullmatch(r"\d{4}-\d\d(-\d\d)?", name) for name in names):
            return sorted(names), []
    if sum(1 for _ in groupby(tasks)) > len(names):
        order = some(names, 10)
        return names, [
            f"The tasks' rows are mixed, so they run as they first appear: {order}. task_order sets another "
            "order."
        ]
    return names, []
