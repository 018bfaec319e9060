"""The built-in strategies."""

from clbench import StrategySpec, hookimpl


@hookimpl
def clbench_strategies() -> list[StrategySpec]:
    return [
        StrategySpec(
            "acil",
            "1",
            "clbench_plugins.analytic.acil:Acil",
            "Recursive ridge regression on frozen features (Zhuang et al., 2022)",
        ),
        StrategySpec(
            "aef-ocl",
            "1",
            "clbench_plugins.analytic.aef_ocl:AefOcl",
            "ACIL, balanced with Gaussian pseudo-features (Zhuang et al., 2024)",
        ),
    ]
