"""Copies whole rows from a results folder into the folder of submitted results."""

import getpass
import json
import re
import shutil
import socket
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from clbench.base.errors import UserError
from clbench.base.files import atomic
from clbench.base.progress import note
from clbench.board.commands import DATA, obstacles, public_path
from clbench.board.model import LEAST_SEEDS, Row, boards
from clbench.board.sources import bundles, differing_seeds, stored_boards, submitted_rows
from clbench.board.summary import readme
from clbench.records.bundle import Bundle
from clbench.records.schema import Record
from clbench.records.selection import mark_selected
from clbench.records.store import Results


def bundle_name(record: Record) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", record.scenario.name.lower()).strip("-")[:40]
    return f"{name or 'board'}-{record.board_id}"


def seeds_fault(row: Row) -> str | None:
    """Seeds from 0 without a gap leave no room for picking the lucky ones."""
    seeds = [run.seed for run in row.runs]
    if seeds == list(range(max(len(seeds), LEAST_SEEDS))):
        return None
    return f"{row.title} has the seeds {seeds}, but needs 0, 1, 2 and any further ones without a gap"


def submit(
    local: Results, folder: Path, scenario: str | None, strategies: Sequence[str], replace: bool = False
) -> list[Row]:
    """Everything is checked before anything is written."""
    public, rows, faults = submitted_rows(bundles(folder)), [], []
    for board in stored_boards(local):
        for row in board.rows:
            wanted = not strategies or row.first.strategy.name in strategies
            if wanted and scenario in (None, board.scenario.name, board.id):
                if fault := _fault(row, None if replace else public.get(row.id)):
                    faults.append(f"Leaving out a row of {board.scenario.name}: {fault}.")
                else:
                    rows.append(row)
    if not rows:
        remedy = f"{local.folder} has no such row to submit. Run one with --seed 0 --seed 1 --seed 2."
        raise UserError("\n".join([*faults, remedy]))
    for run in (run for row in rows for run in row.runs):
        _public(run)
        if fault := local.predictions_fault(run):
            raise UserError(f"Run {run.run_id} cannot be submitted, because {fault}. Repeat it with --force.")
    for message in faults:
        note(message)
    winners = defaultdict(list)
    for row in rows:
        place = folder / bundle_name(row.first)
        _copy(row, local, Bundle(place), public.get(row.id))
        if grid := _public(row.first).selected_from:
            winners[place].append((row.first, grid))
    for place, selected in winners.items():
        bundle = Bundle(place)
        mark_selected(bundle, list(bundle), selected)
    for lacking in dict.fromkeys(obstacle for row in rows for obstacle in obstacles(row)):
        note(f"To repeat these rows, others need {lacking}.")
    write_readme(folder)
    return rows


def write_readme(folder: Path) -> None:
    with atomic(folder / "README.md") as part:
        part.write_text(readme(boards(submitted_rows(bundles(folder)).values())), encoding="utf-8")


def _fault(row: Row, public: Row | None) -> str | None:
    if row.failures:
        return f"{row.title} {row.failed}, so its mean would flatter it"
    if public and (seeds := differing_seeds(row, public)):
        return f"{row.title} is submitted with other scores for the seeds {seeds}. --replace corrects those"
    return seeds_fault(row)


def _copy(row: Row, local: Results, bundle: Results, public: Row | None) -> None:
    """A sound submitted run with the same scores stays, and only takes in what a new selection changed."""
    present = {run.seed: run for run in public.runs} if public else {}
    differing = differing_seeds(row, public) if public else []
    for run in map(_public, row.whole().runs):
        if (old := present.get(run.seed)) and run.seed not in differing and not bundle.predictions_fault(old):
            if run.selected_from:
                bundle.amend(old.run_id, label=run.label)
            continue
        with atomic(bundle.predictions_path(run.predictions)) as part:
            shutil.copyfile(local.predictions_path(run.predictions), part)
        bundle.put(run)
        if old and old.run_id != run.run_id:
            bundle.discard(old.run_id)
    if differing:
        used = {bundle.predictions_path(run.predictions) for run in bundle}
        for path in set(bundle.folder.glob("predictions/*.npz")) - used:
            path.unlink()


def _public(record: Record) -> Record:
    """Without the label and notes that name the user, the host or a path. Settings cannot be left out."""
    names = "|".join(
        re.escape(name) for name in (getpass.getuser(), socket.gethostname().partition(".")[0]) if name
    )
    private = re.compile(rf"(^|[\s=\"'(])(~?/|[A-Za-z]:[\\/]|\\\\)\w|(?<![^\W_])({names})(?![^\W_])").search
    scenario = record.scenario
    for value in (scenario.name, *scenario.config.values(), *record.strategy.config.values()):
        if isinstance(value, str | list | dict) and private(
            text := value if isinstance(value, str) else json.dumps(value)
        ):
            raise UserError(
                f"Run {record.run_id} has {text!r} in its name or settings, which names a path, you or this "
                "machine. Run it again with a neutral name, or a path that is relative."
            )

    def file(path: str | None) -> str | None:
        return None if private(public_path(path) or "") else public_path(path)

    notes = [text for text in scenario.notes if not private(text)]
    scenario = scenario.model_copy(
        update={"notes": notes, "file": file(scenario.file), "data": scenario.data and DATA}
    )
    strategy = record.strategy.model_copy(update={"file": file(record.strategy.file)})
    grid = None if private(json.dumps(record.selected_from)) else record.selected_from
    return record.model_copy(
        update={
            "scenario": scenario,
            "strategy": strategy,
            "selected_from": grid,
            "label": None if private(record.label or "") else record.label,
        }
    )
