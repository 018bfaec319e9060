"""`clbench results`."""

import sys
from typing import Annotated

import typer

from clbench.cli import options
from clbench.cli.output import print_csv, print_table
from clbench.errors import UserError

HEADLINES = ("amca", "final_accuracy", "micro_map", "macro_map")
# Of the settings, only those are shown that tell the runs of a scenario and strategy apart.
OVERVIEW = """
WITH settings AS (
    SELECT run_id, scenario, strategy, unnest(map_entries(
        json_merge_patch(scenario_config, config, {{'data': data_fingerprint[:8]}})::MAP(VARCHAR, VARCHAR)
    ), recursive := true) FROM runs
), varying AS (
    SELECT * FROM settings QUALIFY count(DISTINCT value) OVER (PARTITION BY scenario, key) > 1
)
SELECT run_id, scenario, strategy, seed, nullif(role, 'method') AS role, runs.label,
    name AS metric, {value}, {seconds}, device,
    (SELECT string_agg(key || '=' || value, ' ' ORDER BY key) FROM varying v WHERE v.run_id = runs.run_id)
    AS settings
FROM runs JOIN metrics USING (run_id)
WHERE task = tasks AND metrics.label IS NULL
QUALIFY name IN {headlines}
    OR NOT bool_or(name IN {headlines}) OVER (PARTITION BY run_id)
ORDER BY scenario, strategy, settings, seed, name
"""


def show(
    sql: Annotated[
        str | None, typer.Option(metavar="QUERY", help="A query on the tables runs and metrics.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with scores as fractions.")] = False,
    results: options.ResultsFolder = None,
) -> None:
    """Show the finished runs, or query them."""
    from clbench import database
    from clbench.records import Results
    from clbench.storage import results_dir

    stored = Results(results_dir(results))
    if as_csv:
        overview = OVERVIEW.format(headlines=HEADLINES, value="value", seconds="wall_seconds")
    else:
        overview = OVERVIEW.format(
            headlines=HEADLINES,
            value="if(fraction, printf('%.2f %%', 100 * value), printf('%.4f', value)) AS value",
            seconds="printf('%.1f', wall_seconds) AS seconds",
        )
    header, rows = database.query(stored, sql or overview)
    if not sql and not rows:
        print(f"No finished runs in {stored.folder}. --results names another folder.", file=sys.stderr)
    (print_csv if as_csv else print_table)(header, rows)
    try:
        if stored.runs.exists():
            database.rebuild(stored)
    except UserError as error:  # a read-only folder can still be queried
        print(f"results.duckdb may be out of date. {error}", file=sys.stderr)
