"""The published results that `clbench reproduce` knows. Each figure was read in the named source."""

from clbench import Figure, Reproduction
from clbench_scenarios import reported

VIT_21K = "vit_base_patch16_224.augreg_in21k"
FULL_EXTRACTION = "ViT-B/16 features of 60,000 images, once; two Zen 5 cores extract 21 a second"
MAE_RUNS = "{} runs of ViT-B/16 for 300 epochs on each of four tasks, which needs GPUs"
RS = "US3D, UAVid and Potsdam by hand, and `clbench data fetch rs` (about 16 GB)"
CLAD = "SODA10M: `clbench data fetch clad` (3.2 GB)"
METHODS = {"Baseline": "mae", "ER": "mae-er", "EWC": "mae-ewc", "DER": "mae-der"}
COMPONENTS = {
    "Both components": (True, True),
    "Model mixup only": (False, True),
    "Data mixup only": (True, False),
    "Neither": (False, False),
}

ONLINE_CIFAR = "CIFAR-10: `clbench data fetch split-cifar10` (170 MB)"
CIFAR_100 = "CIFAR-100: `clbench data fetch split-cifar100` (169 MB)"
TEN_TASKS = {"tasks": 10, "class_order": 1993}
SLIM = {"backbone": "scratch:slim-resnet18"}
RESERVOIR = {"policy": "reservoir"}
PROMPTS = {
    "l2p": (5, 16, 89.48, 84.47),
    "dualprompt": (5, 24, 88.86, 84.23),
    "coda-prompt": (20, 128, 91.19, 87.24),
}
"""PILOT's epochs and batch size, and the published average and final accuracy."""

ENTRIES = [
    Reproduction(
        "split-mnist",
        "ContinualAI's continual-learning-baselines, tests/target_results.csv",
        "MNIST: `clbench data fetch split-mnist` (12 MB); gdumb needs the extra avalanche",
        "Six runs: a minute on two cores with --jobs 2",
        {
            "scenario": "split-mnist",
            "scenario_set": {"tasks": 5},
            "group": [{"strategies": ["er"]}, {"strategies": ["gdumb"], "preset": "mnist"}],
        },
        [Figure("er", "final_accuracy", 92, 2), Figure("gdumb", "final_accuracy", 97, 2)],
        "Reproduced: er 90.5 and gdumb 95.2, as means of three seeds.",
    ),
    Reproduction(
        "replay-mnist",
        "Mammoth (commit e75a491), and for mir its authors' code, which we ran with these settings "
        "and five seeds. "
        "Mammoth's iCaRL ran without the mirrored digits that it adds to its class means",
        "MNIST: `clbench data fetch split-mnist` (12 MB)",
        "25 runs: two minutes on two cores with --jobs 2",
        {
            "scenario": "split-mnist",
            "scenario_set": {"tasks": 5},
            "seeds": [0, 1, 2, 3, 4],
            "set": {"hidden": [100, 100], "dropout": 0, "memory": 500},
            "group": [
                {"strategies": ["er", "er-ace", "mir"], "set": RESERVOIR},
                {"strategies": ["derpp"], "set": {"alpha": 1}},
                {"strategies": ["icarl"]},
            ],
        },
        [
            Figure(name, "final_accuracy", score, 2)
            for name, score in {
                "er": 86.28,
                "er-ace": 90.22,
                "derpp": 91.11,
                "icarl": 75.88,
                "mir": 85.94,
            }.items()
        ],
        "Reproduced: er 87.25, er-ace 89.4, derpp 90.3, icarl 77.3 and mir 85.35, as means of five seeds.",
    ),
    Reproduction(
        "online-cifar10",
        "For er, ContinualAI's continual-learning-baselines, tests/target_results.csv. For er-ace, Mammoth's "
        "scripts/reproduce.json",
        ONLINE_CIFAR,
        "Six runs: 17 minutes on two Zen 5 cores with --jobs 2, or 132 on one busy Zen 3 core",
        {
            "scenario": "split-cifar10",
            "scenario_set": {"tasks": 5},
            "set": SLIM,
            "group": [
                {"strategies": ["er"], "set": {"augment": "crop-flip"}},
                {"strategies": ["er-ace"], "set": {"memory": 200, "head": "cosine", **RESERVOIR}},
            ],
        },
        [Figure("er", "final_accuracy", 50, 3), Figure("er-ace", "final_accuracy", 42.6, 3)],
        "As means of three seeds, er-ace is reproduced with 42.75. er has 53.75, which is too high.",
    ),
    *(
        Reproduction(
            f"{name}-cifar100",
            "The table of baselines in Zi-Jian-Gao/Moal, with the settings of PILOT's own experiment",
            CIFAR_100,
            f"ViT-B/16 for {epochs} epochs on 50,000 images, which needs a GPU",
            {
                "scenario": "split-cifar100",
                "scenario_set": {**TEN_TASKS, "epochs": epochs, "batch_size": batch_size},
                "strategies": [name],
                "seeds": [0],
                "set": {"preprocess": "ranpac" if name == "coda-prompt" else "pilot"},
            },
            [Figure(name, "average_accuracy", average, 2), Figure(name, "final_accuracy", final, 2)],
        )
        for name, (epochs, batch_size, average, final) in PROMPTS.items()
    ),
    Reproduction(
        "ranpac-adapted-cifar100",
        "McDonnell et al., arXiv 2307.02251: paper_tables in RanPAC/RanPAC",
        CIFAR_100,
        "ViT-B/16 for 20 epochs on 5,000 images, and its features of 60,000, which needs a GPU",
        {
            "scenario": "split-cifar100",
            "scenario_set": {**TEN_TASKS, "epochs": 20, "batch_size": 48},
            "strategies": ["ranpac"],
            "seeds": [0],
            "set": {"backbone": VIT_21K, "preprocess": "ranpac", "adapt": True},
        },
        [Figure("ranpac", "final_accuracy", 92.2, 1)],
    ),
    Reproduction(
        "simplecil-cifar100",
        "Zhou et al., arXiv 2303.07338: the log of CIFAR-100 in twenty tasks in zhoudw-zdw/RevisitingCIL",
        CIFAR_100,
        FULL_EXTRACTION,
        {
            "scenario": "split-cifar100",
            "scenario_set": {"tasks": 20, "class_order": 1993},
            "strategies": ["ncm"],
            "seeds": [0],
            "set": {"backbone": VIT_21K, "preprocess": "pilot"},
        },
        [Figure("ncm", "average_accuracy", 87.57, 0.4), Figure("ncm", "final_accuracy", 81.28, 0.4)],
        "Reproduced: ncm has an average accuracy of 87.64 and a final accuracy of 81.37.",
    ),
    Reproduction(
        "ranpac-cifar100",
        "McDonnell et al., arXiv 2307.02251: paper_tables in RanPAC/RanPAC, without the first phase",
        CIFAR_100,
        FULL_EXTRACTION,
        {
            "scenario": "split-cifar100",
            "scenario_set": TEN_TASKS,
            "strategies": ["ncm", "ranpac"],
            "seeds": [0],
            "set": {"backbone": VIT_21K, "preprocess": "ranpac"},
        },
        [Figure("ncm", "final_accuracy", 83.4, 0.4), Figure("ranpac", "final_accuracy", 89.0, 0.4)],
        "Reproduced: ncm 83.42 and ranpac 88.84.",
    ),
    Reproduction(
        "aef-ocl-table-1",
        reported.CLAD[0].citation,
        f"{CLAD}; agem, ewc and lwf need the extra avalanche",
        "ViT-L/16 features of about 28,000 crops, once, and 21 runs: several hours on two cores",
        {
            "scenario": "clad",
            "preset": "paper",
            "strategies": ["agem", "ewc", "acil", "ds-al", "gkeal", "lwf", "aef-ocl"],
        },
        [Figure(name.lower(), "amca", score, 2) for name, score in reported.CLAD[0].scores.items()],
    ),
    Reproduction(
        "cosmae-table-1",
        f"{reported.REMOTE_SENSING[1].citation}. {reported.PROBE}",
        RS,
        MAE_RUNS.format(12),
        {
            "scenario": "rs",
            "preset": "paper",
            "strategies": ["cosmae"],
            "grid": {"data_mixup": [False, True], "model_mixup": [False, True]},
        },
        [
            Figure(
                "cosmae",
                "micro_map",
                score,
                None,
                dict(zip(("data_mixup", "model_mixup"), COMPONENTS[name], strict=True)),
            )
            for name, score in reported.REMOTE_SENSING[1].scores.items()
        ],
    ),
    Reproduction(
        "cosmae-table-2",
        f"{reported.REMOTE_SENSING[0].citation}. {reported.PROBE}",
        RS,
        MAE_RUNS.format(21),
        {
            "scenario": "rs",
            "preset": "paper",
            "strategies": [
                *("mae", "mae-er", "mae-ewc", "mae-der", "lump", "pfr", "cosmae"),
                *("label-prior", "color-histogram", "frozen"),
            ],
        },
        [
            Figure(METHODS.get(name, name.lower()), "micro_map", score, None)
            for name, score in reported.REMOTE_SENSING[0].scores.items()
        ],
    ),
]
