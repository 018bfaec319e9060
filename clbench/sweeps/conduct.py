"""Carries out a plan: what is missing of it, the selections first, with a live summary."""

import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from tqdm import tqdm

from clbench.base.errors import UserError
from clbench.base.formatting import score, title
from clbench.base.progress import bar, duration, note
from clbench.records import index
from clbench.records.schema import Failure, Record
from clbench.records.selection import edges, mark_selected
from clbench.records.store import Results
from clbench.sweeps.orders import Order, Workers
from clbench.sweeps.plan import Candidate, Plan

SHOWN_RUNS = 8
FIRST_REPORT_SECONDS, REPORT_SECONDS = 60, 900
"""When a summary that goes to a file tells how far the runs are, as it cannot show that live."""
INDEX_SHARE = 0.02
"""The most of a sweep's time that goes into keeping results.duckdb up to date."""


class Outcome(NamedTuple):
    order: Order
    result: Record | Failure
    reused: bool


def conduct(plan: Plan, workers: Workers) -> list[Outcome]:
    """The runs on the scored split, and the trials that failed."""
    trials = _carry_out("Selection", (c.trial for contest in plan.contests for c in contest), workers)
    winners = list(filter(None, (_winner(contest, trials) for contest in plan.contests)))
    done = _carry_out(
        "Sweep", plan.orders + [order for winner in winners for order in winner.orders], workers
    )
    selected = [(done[order.run_id].result, winner.grid) for winner in winners for order in winner.orders]
    amended: dict[str, Record] = {}
    if finished := [(run, grid) for run, grid in selected if isinstance(run, Record)]:
        results = Results(plan.folder)
        amended = mark_selected(results, index.brief_records(results), finished)
        index.refresh(results)
    outcomes = [one._replace(result=amended.get(one.result.run_id, one.result)) for one in done.values()]
    return outcomes + [trial for trial in trials.values() if isinstance(trial.result, Failure)]


def _winner(contest: list[Candidate], trials: dict[str, Outcome]) -> Candidate | None:
    """If two configs tie, the first in the grid is chosen."""
    results = [(candidate, trials[candidate.trial.run_id].result) for candidate in contest]
    finished = [(candidate, result) for candidate, result in results if isinstance(result, Record)]
    if not finished:
        return None
    name = finished[0][1].headline
    if not name or (higher := finished[0][1].final_metrics[name].higher_is_better) is None:
        raise UserError(
            f"Cannot select by {name!r}, because the scenario does not say whether higher is better. "
            "Set higher_is_better in that Metric."
        )
    best, record = (max if higher else min)(finished, key=lambda pair: pair[1].final[name])
    note(f"Selected {best.trial.title}, of {len(finished)}: {_scored(record)} on held-out training data.")
    for key in edges(best.grid, record.strategy.config):
        note(f"Its {key} lies at the edge of the grid, so a better value may lie beyond. Widen the grid.")
    return best


def _scored(record: Record) -> str:
    name = record.headline
    return (
        f"{title(name)} {score(record.final[name], record.final_metrics[name].fraction)}"
        if name
        else "finished"
    )


def _carry_out(stage: str, given: Iterable[Order], workers: Workers) -> dict[str, Outcome]:
    orders: dict[str, Order] = {}
    for order in given:  # a selected config can be the default one, and then has both labels
        labels = filter(None, (orders.get(order.run_id, order).label, order.label))
        orders[order.run_id] = replace(order, label=", ".join(dict.fromkeys(labels)) or None)
    if not orders:
        return {}
    outcomes = {key: Outcome(order, r, True) for key, order in orders.items() if (r := _finished(order))}
    note(f"{stage}: {len(orders):,} runs, of which {len(outcomes):,} are already finished.")
    results = Results(next(iter(orders.values())).folder)
    try:
        if missing := [order for key, order in orders.items() if key not in outcomes]:
            _follow(stage, missing, workers, outcomes, results)
    finally:
        index.refresh(results)
    return {key: outcomes[key] for key in orders}


def _follow(
    stage: str, missing: list[Order], workers: Workers, outcomes: dict[str, Outcome], results: Results
) -> None:
    """Has the missing runs done, and adds them to `outcomes`."""
    for order in missing:
        results.forget_failure(order.run_id)
    total, indexed, due = len(outcomes) + len(missing), len(outcomes), 0.0
    report = time.monotonic() + FIRST_REPORT_SECONDS
    with ExitStack() as stack:
        progress = stack.enter_context(bar(stage, total, "run", len(outcomes)))
        lines = [
            stack.enter_context(tqdm(bar_format="{desc}", position=1 + i, leave=False, dynamic_ncols=True))
            for i in range(min(SHOWN_RUNS, len(missing)) if sys.stderr.isatty() else 0)
        ]
        try:
            workers.submit(missing)
            while len(outcomes) < total:
                if indexed < len(outcomes) and (now := time.monotonic()) > due:
                    index.refresh(results)
                    indexed, due = len(outcomes), now + (time.monotonic() - now) / INDEX_SHARE
                workers.wait()
                running, ended = workers.poll()
                outcomes |= {order.run_id: _ended(order, cause) for order, cause in ended}
                failed = sum(isinstance(outcome.result, Failure) for outcome in outcomes.values())
                progress.set_postfix_str(f"{len(running)} running, {failed} failed", refresh=bool(lines))
                progress.update(len(ended))
                for i, line in enumerate(lines):
                    line.set_description_str(_status(running[i]) if i < len(running) else "")
                if running and not lines and time.monotonic() >= report:
                    note("\n".join(map(_status, running[:SHOWN_RUNS])))
                    report = time.monotonic() + REPORT_SECONDS
        except BaseException:
            workers.stop()
            raise


def _finished(order: Order) -> Record | None:
    results = Results(order.folder)
    return (record := results.find(order.run_ids)) and results.relabel(
        record, order.label, order.notes
    ).brief()


def _ended(order: Order, cause: str) -> Outcome:
    results = Results(order.folder)
    result = results.get(order.run_id) or results.failure(order.run_id) or order.fail(cause)
    if isinstance(result, Record):
        result = result.brief()
        training = duration(result.seconds.train)  # the total includes features that were cached long ago
        note(f"{order.title}, seed {order.seed}: {_scored(result)}, after {training} of training")
    else:
        note(f"{order.title}, seed {order.seed}: FAILED. {result.error}\n  Its log is {order.log}")
    return Outcome(order, result, False)


def _status(order: Order) -> str:
    lines = order.log.read_text(errors="replace").strip().splitlines() if order.log.exists() else []
    return f"  {order.title}, seed {order.seed}: {lines[-1] if lines else 'starting'}"
