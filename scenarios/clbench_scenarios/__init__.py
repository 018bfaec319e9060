"""The built-in scenarios."""

from clbench import ScenarioSpec, hookimpl
from clbench_scenarios import reported


@hookimpl
def clbench_scenarios() -> list[ScenarioSpec]:
    return [
        ScenarioSpec(
            "clad",
            "1",
            f"{__name__}.clad.scenario:Clad",
            "CLAD-C: six days and nights of road users from SODA10M",
            reported=reported.CLAD,
            limits=reported.CLAD_LIMITS,
        ),
        ScenarioSpec(
            "digits",
            "1",
            f"{__name__}.digits:Digits",
            "Handwritten digits as an imbalanced stream; no download",
        ),
        ScenarioSpec(
            "split-mnist", "1", f"{__name__}.classic.idx:SplitMnist", "MNIST, two new classes a task"
        ),
        ScenarioSpec(
            "split-fashion-mnist",
            "1",
            f"{__name__}.classic.idx:SplitFashion",
            "Fashion-MNIST, two new classes a task",
        ),
        ScenarioSpec(
            "split-cifar100",
            "1",
            f"{__name__}.classic.cifar:SplitCifar100",
            "CIFAR-100, ten new classes a task",
        ),
        ScenarioSpec(
            "table",
            "2",
            f"{__name__}.table.labelled:Table",
            "Your own labelled data, as --scenario FILE.toml",
            from_file=True,
        ),
        ScenarioSpec(
            "rs",
            "1",
            f"{__name__}.rs.scenario:RemoteSensing",
            "US3D, UAVid, Potsdam and TreeSatAI, probed on UC Merced",
            "self-supervised",
            reported=reported.REMOTE_SENSING,
        ),
        ScenarioSpec(
            "digits-ssl",
            "1",
            f"{__name__}.digits:UnlabelledDigits",
            "Handwritten digits without their labels; no download",
            "self-supervised",
        ),
        ScenarioSpec(
            "table-ssl",
            "2",
            f"{__name__}.table.unlabelled:UnlabelledTable",
            "Your own images and a probe, as --scenario FILE.toml",
            "self-supervised",
            from_file=True,
        ),
    ]
