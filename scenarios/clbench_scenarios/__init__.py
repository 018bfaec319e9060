"""The built-in scenarios."""

from clbench import Reproduction, ScenarioSpec, hookimpl
from clbench_scenarios import reported, reproductions

SPLITS = [
    ("mnist", "2", "idx:SplitMnist", "MNIST, by default in five tasks"),
    ("fashion-mnist", "2", "idx:SplitFashion", "Fashion-MNIST, by default in five tasks"),
    ("cifar10", "1", "cifar:SplitCifar10", "CIFAR-10, by default in five tasks"),
    ("cifar100", "2", "cifar:SplitCifar100", "CIFAR-100, by default in ten tasks"),
    ("tiny-imagenet", "1", "photographs:SplitTinyImageNet", "Tiny-ImageNet, by default in ten tasks"),
    ("eurosat", "1", "photographs:SplitEuroSat", "EuroSAT's RGB images, by default in five tasks"),
    ("cub200", "1", "photographs:SplitCub200", "CUB-200-2011, by default in ten tasks"),
    ("imagenet-r", "1", "photographs:SplitImageNetR", "ImageNet-R, by default in ten tasks"),
]


@hookimpl
def clbench_reproductions() -> list[Reproduction]:
    return reproductions.ENTRIES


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
        *(
            ScenarioSpec(f"split-{name}", version, f"{__name__}.classic.{target}", summary)
            for name, version, target, summary in SPLITS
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
