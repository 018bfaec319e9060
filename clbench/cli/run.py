"""`clbench run`."""

import json
import sys
from collections import Counter
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clbench.base.errors import DataMissing
from clbench.base.formatting import print_table, score, task_titles, title
from clbench.cli import options
from clbench.cli.data import offer_downloads
from clbench.compute.allocator import reuse_memory

if TYPE_CHECKING:
    from clbench.records.schema import Record

MOST_CLASSES = 40


@options.resumable
def run(
    scenario: Annotated[
        str,
        typer.Option(metavar="NAME|FILE.toml|FILE.py:CLASS", help="The scenario. `clbench list` names them."),
    ],
    strategy: Annotated[
        str, typer.Option(metavar="NAME|FILE.py:CLASS", help="The strategy. `clbench list` names them.")
    ],
    data: options.Data = None,
    seed: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="The seed, which is 0 by default. Repeat it for several runs."),
    ] = None,
    preset: options.Preset = None,
    settings: options.StrategySettings = None,
    scenario_settings: options.ScenarioSettings = None,
    device: options.Device = "auto",
    name: options.Label = None,
    results: options.ResultsFolder = None,
    force: Annotated[bool, typer.Option("--force", help="Repeat a finished run.")] = False,
    keep_model: Annotated[
        bool | None,
        typer.Option(help="Keep the model for `clbench predict`. By default it is kept unless it is large."),
    ] = None,
    tensorboard: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Also write the logged losses to this folder. The default is CLBENCH_TENSORBOARD.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run a strategy on a scenario. The same command resumes an interrupted run."""
    from clbench.discovery.resolve import choose_scenario
    from clbench.engine.job import Job
    from clbench.engine.runner import Extras, run_job

    reuse_memory()
    quiet = partial(redirect_stdout, sys.stderr)  # what plugins print must not mix with the results
    with quiet():
        chosen = choose_scenario(scenario, data, preset, options.parse_settings(scenario_settings))
        make_job = partial(Job, chosen, strategy, preset, options.parse_settings(settings), device)
        try:
            job = make_job()
        except DataMissing as missing:
            if not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise
            print(f"{missing}\n")
            offer_downloads(chosen.scenario, agreed=False)
            job = make_job()

    stored = options.open_results(results)
    for one in dict.fromkeys(seed or [0]):
        with quiet():
            outcome = run_job(job, one, stored, name, force, Extras(keep_model, tensorboard))
        if as_json:
            print(json.dumps(outcome.record.summary() | {"reused": outcome.reused}), flush=True)
        else:
            _print_report(outcome.record)
            if (artifacts := stored.artifacts(outcome.record.run_id)).exists():
                print(f"The files that the strategy exported are in {artifacts}.")
            if stored.model_path(run_id := outcome.record.run_id).exists():
                print(f"`clbench predict {run_id} PATH...` applies its model to new images.")


def _print_report(record: "Record") -> None:
    from clbench.base.progress import duration

    starts = any(m.task == 0 for m in record.metrics)
    tasks = range(0 if starts else 1, len(record.scenario.tasks) + 1)
    rows: dict[tuple[str, str | None], dict[int, str]] = {}
    support = {}
    for m in record.metrics:
        rows.setdefault((m.name, m.label), {})[m.task] = score(m.value, m.fraction)
        support[m.name, m.label] = m.support
    many = {name for name, count in Counter(name for name, _ in rows).items() if count > MOST_CLASSES}
    first = record.metrics[0].name  # its rows go by their class alone
    unit = "per cent" if all(m.fraction for m in record.metrics) else "scores in per cent and losses"

    role = record.strategy.role_title and f" ({record.strategy.role_title})"
    run = f"{record.strategy.name}{role} on {record.scenario.name}, seed {record.seed}"
    print(f"\n{run}: {unit} after each task\n")
    print_table(
        [title(first), *["start"] * starts, *task_titles(record.scenario.tasks), "samples"],
        (
            [label if label and name == first else title(name, label)]
            + [values.get(task) for task in tasks]
            + [support[name, label]]
            for (name, label), values in rows.items()
            if name not in many
        ),
    )
    if many:
        print("The figures for each class are in the metrics table of `clbench results`.")
    phases = ", ".join(f"{phase} {duration(s)}" for phase, s in record.seconds if phase != "total")
    print(
        f"\nRun {record.run_id} on {record.environment.hardware}: {duration(record.seconds.total)} ({phases})"
    )
    if record.backbone and record.backbone.cached:
        print("The features came from the cache; their time is that of the first extraction.")
    sys.stdout.flush()
