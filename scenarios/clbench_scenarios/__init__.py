"""The built-in scenarios."""

from clbench import ScenarioSpec, hookimpl


@hookimpl
def clbench_scenarios() -> list[ScenarioSpec]:
    return [
        ScenarioSpec(
            "clad",
            "1",
            "clbench_scenarios.clad.scenario:Clad",
            "CLAD-C: six days and nights of road users from SODA10M",
        ),
        ScenarioSpec(
            "digits",
            "1",
            "clbench_scenarios.digits:Digits",
            "Handwritten digits as an imbalanced stream; needs no download",
        ),
        ScenarioSpec(
            "table",
            "1",
            "clbench_scenarios.table.scenario:Table",
            "Your own Parquet, CSV or folders, as --scenario FILE.toml",
            from_file=True,
        ),
    ]
