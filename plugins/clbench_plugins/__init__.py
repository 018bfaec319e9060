"""The built-in strategies."""

from clbench import StrategySpec, hookimpl

# Name, version, module and class, summary.
CLASSIFIERS = [
    (
        "acil",
        "1",
        "analytic.acil:Acil",
        "Recursive ridge regression on frozen features (Zhuang et al., 2022)",
    ),
    ("aef-ocl", "1", "analytic.aef_ocl:AefOcl", "ACIL, balanced with pseudo-features (Zhuang et al., 2024)"),
]
ENCODERS = [
    ("cosmae", "1", "mae.cosmae:CosMae", "Masked autoencoder with data mixup and model mixup distillation"),
    ("mae", "1", "mae.base:Mae", "Masked autoencoder, trained task after task"),
    ("mae-er", "1", "mae.er:Er", "MAE with experience replay"),
    ("mae-ewc", "1", "mae.ewc:Ewc", "MAE with elastic weight consolidation"),
    ("mae-der", "1", "mae.der:Der", "MAE with dark experience replay on features"),
    ("lump", "1", "mae.lump:Lump", "MAE with lifelong unsupervised mixup"),
    ("pfr", "1", "mae.pfr:Pfr", "MAE with projected functional regularisation"),
    ("frozen", "1", "mae.frozen:Frozen", "Floor: an untrained or pretrained encoder"),
    ("color-histogram", "1", "floors:ColorHistogram", "Floor: a 4x4x4 colour histogram"),
    ("label-prior", "1", "floors:LabelPrior", "Floor: the labels' frequencies"),
]


@hookimpl
def clbench_strategies() -> list[StrategySpec]:
    return [
        *(StrategySpec(n, v, f"{__name__}.{t}", s) for n, v, t, s in CLASSIFIERS),
        *(StrategySpec(n, v, f"{__name__}.{t}", s, "self-supervised") for n, v, t, s in ENCODERS),
    ]
