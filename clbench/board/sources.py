"""Where a leaderboard's rows come from: the user's results, and the submitted ones."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from clbench.board.display import Display
from clbench.board.model import Board, Row, boards, rows_of
from clbench.records.bundle import Bundle
from clbench.records.index import brief_records
from clbench.records.schema import Record
from clbench.records.store import Results

SUBMITTED = Path("leaderboards")
SHIPPED = Path(__file__).parent / "submitted"
"""A wheel has the submitted records here, without their predictions."""


def bundles(folder: Path | None) -> list[Results]:
    """The submitted results, a folder for each board. By default they are the clone's, or else the
    wheel's."""
    folder = folder or (SUBMITTED if SUBMITTED.is_dir() else SHIPPED)
    return [Bundle(path) for path in sorted(folder.glob("[!.]*")) if path.is_dir()]


def submitted_rows(submitted: Sequence[Results]) -> dict[str, Row]:
    return {
        key: row
        for bundle in submitted
        for key, row in rows_of((record.brief() for record in bundle), source=bundle, submitted=True).items()
    }


def local_rows(local: Results, records: Sequence[Record] | None = None) -> dict[str, Row]:
    """With the failures of their missing seeds. Their runs hold only the final metrics; see `Row.whole`."""
    rows = rows_of(brief_records(local) if records is None else records, source=local, own=True)
    failed = defaultdict(list)
    for failure in local.failures():
        failed[failure.scenario, failure.strategy].append(failure)
    for row in rows.values():
        run, done = row.first, {run.seed for run in row.runs}
        row.failures = [
            failure
            for failure in failed.get((run.scenario.name, run.strategy.name), ())
            if failure.seed not in done and failure.run_id in run.ids_with(failure.seed)
        ]
    return rows


def differing_seeds(ours: Row, theirs: Row) -> list[int]:
    """The seeds for which both rows have a run, and the scores are not the same."""
    other = {run.seed: run.final for run in theirs.runs}
    return [
        run.seed
        for run in ours.runs
        if any(
            not math.isclose(value, other.get(run.seed, {}).get(name, value), abs_tol=1e-9)
            for name, value in run.final.items()
        )
    ]


def stored_boards(
    local: Results,
    submitted: Sequence[Results] = (),
    records: Sequence[Record] | None = None,
    with_hidden: bool = False,
) -> list[Board]:
    """A local row never changes a submitted one. If the two disagree, both are shown."""
    rows, display = local_rows(local, records), Display.of(local)
    for key, public in submitted_rows(submitted).items():
        if (ours := rows.get(key)) and (remark := _disagreement(ours, public)):
            ours.remark, public.remark = remark, "Your results folder has this row too, and differs."
            public.id = f"{key}-submitted"
        else:
            public.own = bool(ours)
        rows[public.id] = public
    for row in rows.values():
        row.named = row.id in display.names
        row.display_name = display.names.get(row.id) or display.names.get(row.first.strategy.name, "")
    return boards(row for row in rows.values() if with_hidden or row.id not in display.hidden)


def _disagreement(ours: Row, public: Row) -> str:
    def listed(seeds: Sequence[int]) -> str:
        return ", ".join(map(str, sorted(seeds)))

    if seeds := differing_seeds(ours, public):
        return f"Its scores differ from the submitted row's for seed {listed(seeds)}."
    if seeds := list({run.seed for run in ours.runs} - {run.seed for run in public.runs}):
        return f"The submitted row lacks its seed {listed(seeds)}."
    return "The submitted row does not show that a seed failed." if ours.failures else ""
