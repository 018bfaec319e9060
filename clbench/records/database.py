"""results.duckdb, an index that is built from the records.

A DuckDB file admits one writer or several readers, never both. So nobody writes to the file in place:
a new one is renamed over it, and an open notebook blocks no run.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from clbench.base.errors import UserError
from clbench.base.files import atomic, locked
from clbench.records.schema import Record
from clbench.records.store import Results

if TYPE_CHECKING:
    import pandas as pd

RUNS: dict[str, tuple[str, Callable[[Record], object]]] = {
    "run_id": ("VARCHAR", lambda r: r.run_id),
    "scenario": ("VARCHAR", lambda r: r.scenario.name),
    "strategy": ("VARCHAR", lambda r: r.strategy.name),
    "seed": ("BIGINT", lambda r: r.seed),
    "label": ("VARCHAR", lambda r: r.label),
    "board_id": ("VARCHAR", lambda r: r.board_id),
    "row_id": ("VARCHAR", lambda r: r.row_id),
    "finished": ("TIMESTAMP", lambda r: r.finished.astimezone(UTC).replace(tzinfo=None)),
    "tasks": ("INTEGER", lambda r: len(r.scenario.tasks)),
    "wall_seconds": ("DOUBLE", lambda r: r.seconds.total),
    "data_seconds": ("DOUBLE", lambda r: r.seconds.data),
    "features_seconds": ("DOUBLE", lambda r: r.seconds.features),
    "train_seconds": ("DOUBLE", lambda r: r.seconds.train),
    "eval_seconds": ("DOUBLE", lambda r: r.seconds.eval),
    "peak_memory_bytes": ("BIGINT", lambda r: r.resources.peak_memory_bytes),
    "peak_device_bytes": ("BIGINT", lambda r: r.resources.peak_device_bytes),
    "parameters": ("BIGINT", lambda r: r.resources.parameters),
    "state_bytes": ("BIGINT", lambda r: r.resources.state_bytes),
    "role": ("VARCHAR", lambda r: r.strategy.role),
    "exemplars": ("BIGINT", lambda r: r.strategy.exemplars),
    "extra_passes": ("INTEGER", lambda r: r.strategy.extra_passes),
    "scenario_version": ("VARCHAR", lambda r: r.scenario.version),
    "scenario_config": ("JSON", lambda r: json.dumps(r.scenario.config)),
    "data_fingerprint": ("VARCHAR", lambda r: r.scenario.fingerprint),
    "strategy_version": ("VARCHAR", lambda r: r.strategy.version),
    "config": ("JSON", lambda r: json.dumps(r.strategy.config)),
    "precision": ("VARCHAR", lambda r: r.strategy.precision),
    "backbone": ("VARCHAR", lambda r: r.backbone and r.backbone.name),
    "weights_fingerprint": ("VARCHAR", lambda r: r.backbone and r.backbone.weights),
    "features_precision": ("VARCHAR", lambda r: r.backbone and r.backbone.precision),
    "features_cached": ("BOOLEAN", lambda r: r.backbone and r.backbone.cached),
    "device": ("VARCHAR", lambda r: r.environment.device),
    "hardware": ("VARCHAR", lambda r: r.environment.hardware),
    "threads": ("INTEGER", lambda r: r.environment.threads),
    "versions": ("JSON", lambda r: json.dumps(r.environment.versions)),
    "predictions": ("VARCHAR", lambda r: r.predictions),
    "format": ("INTEGER", lambda r: r.format),
}
METRICS = {
    "task": "INTEGER",
    "name": "VARCHAR",
    "label": "VARCHAR",
    "value": "DOUBLE",
    "support": "BIGINT",
    "fraction": "BOOLEAN",
}


def _fill(connection: duckdb.DuckDBPyConnection, stored: Iterable[Record]) -> None:
    records = sorted(stored, key=lambda record: record.finished)
    runs = {name: (kind, [value(r) for r in records]) for name, (kind, value) in RUNS.items()}
    metrics: dict[str, tuple[str, list[Any]]] = {
        "run_id": ("VARCHAR", [r.run_id for r in records for _ in r.metrics])
    }
    for name, kind in METRICS.items():
        metrics[name] = kind, [getattr(metric, name) for r in records for metric in r.metrics]
    for table, columns in (("runs", runs), ("metrics", metrics)):
        rows = connection.from_arrow(pa.table({name: values for name, (_, values) in columns.items()}))
        rows.project(
            ", ".join(f'"{name}"::{kind} AS "{name}"' for name, (kind, _) in columns.items())
        ).create(table)


def rebuild(results: Results) -> None:
    path = results.folder / "results.duckdb"
    with locked(path), atomic(path) as part:
        for file in (part, path):  # a write-ahead log of an earlier file would be replayed into this one
            file.with_name(f"{file.name}.wal").unlink(missing_ok=True)
        try:
            with duckdb.connect(part) as connection:
                _fill(connection, results)
                connection.execute("CHECKPOINT")
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            raise OSError(str(error)) from error


def query(records: Iterable[Record], sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Column names and rows."""
    with _answered(records, sql) as answer:
        return [column[0] for column in answer.description], answer.fetchall()


def frame(records: Iterable[Record], sql: str) -> "pd.DataFrame":
    with _answered(records, sql) as answer:
        return answer.df()


@contextmanager
def _answered(records: Iterable[Record], sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """The query sees a copy in memory, so it cannot damage anything."""
    with duckdb.connect() as connection:
        _fill(connection, records)
        try:
            yield connection.execute(sql)
        except duckdb.Error as error:
            raise UserError(
                f"The query failed. {error}\nThe tables are runs and metrics; "
                "--sql 'describe runs' lists the columns."
            ) from error
