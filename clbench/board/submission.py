"""Copies whole rows from a results folder into the folder of submitted results."""

import getpass
import json
import re
import shutil
import socket
from collections.abc import Sequence
from pathlib import Path

from clbench.base.errors import UserError
from clbench.base.files import atomic
from clbench.base.progress import note
from clbench.board.model import LEAST_SEEDS, Row, boards, bundles, stored_boards
from clbench.board.summary import readme
from clbench.records.schema import Record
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


def submit(local: Results, folder: Path, scenario: str | None, strategies: Sequence[str]) -> list[Row]:
    rows = []
    for board in stored_boards(local):
        for row in board.rows:
            wanted = not strategies or row.first.strategy.name in strategies
            if wanted and scenario in (None, board.scenario.name, board.id):
                if fault := seeds_fault(row):
                    note(f"Leaving out a row of {board.scenario.name}: {fault}.")
                else:
                    rows.append(row)
    if not rows:
        raise UserError(f"{local.folder} has no such row to submit. Run one with --seed 0 --seed 1 --seed 2.")
    for row in rows:
        for run in row.runs:
            _public(run, local)  # refuses before anything is written

    # A submitted run is not replaced by a second attempt at it, whichever record format it has.
    present = {(run.row_id, run.seed) for bundle in bundles(folder) for run in bundle}
    for row in rows:
        bundle = Results(folder / bundle_name(row.first))
        for run in row.whole([local]).runs:
            if (row.id, run.seed) not in present:
                with atomic(bundle.predictions_path(run.predictions)) as part:
                    shutil.copyfile(local.predictions_path(run.predictions), part)
                bundle.put(_public(run, local))
    with atomic(folder / "README.md") as part:
        part.write_text(readme(boards(run for bundle in bundles(folder) for run in bundle)), encoding="utf-8")
    return rows


def _public(record: Record, local: Results) -> Record:
    """Without the label and notes that name the user, the host or a path. Settings cannot be left out."""
    if not local.predictions_path(record.predictions).is_file():
        raise UserError(f"The predictions of run {record.run_id} are missing. Repeat it with --force.")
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
    scenario = scenario.model_copy(update={"notes": [text for text in scenario.notes if not private(text)]})
    return record.model_copy(
        update={"scenario": scenario, "label": None if private(record.label or "") else record.label}
    )
