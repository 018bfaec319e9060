"""clbench's side of the speed comparisons, through the command line. Images and weights are generated."""

import json
import subprocess
import sys

import numpy as np
import timm
from safetensors.torch import save_file

from clbench.base.files import results_dir
from clbench.records.store import Results
from support.tables import parquet_scenario, png


def command(scenario, strategy, device, *options, **settings):
    """The record of a run in a process of its own."""
    words = ["run", "--scenario", scenario, "--strategy", strategy, "--device", device, "--json", *options]
    words += [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    output = subprocess.check_output([sys.executable, "-m", "clbench", *map(str, words)])
    return Results(results_dir(None)).get(json.loads(output)["run_id"])


def random_backbone(folder, model):
    file = folder / f"{model}.safetensors"
    save_file(timm.create_model(model).state_dict(), file)
    return f"{model}={file}"


def crop_scenario(folder, counts, scored):
    """Images of 64 pixels, `counts` by task and class. The training images repeat, which saves no work."""
    labels = np.concatenate([np.repeat(np.arange(len(row)), row) for row in [*counts, scored]])
    task = np.repeat(np.arange(len(counts) + 1), [sum(row) for row in [*counts, scored]])
    pool, tested = (
        [png(seed, (64, 64)) for seed in range(2 * 4096 if len(task) > 8192 else len(task) * 2)],
        task == len(counts),
    )
    half = len(pool) // 2
    images = [pool[row % half + half * bool(test)] for row, test in enumerate(tested)]
    return parquet_scenario(
        folder, image=images, label=labels, task=task, split=np.where(tested, "val", "train")
    )


def sequence_scenario(folder, side, counts):
    """A self-supervised task of each size in `counts`, and a small probe."""
    pool = [png(seed, (side, side)) for seed in range(64)]
    task = np.repeat(np.arange(len(counts)), counts)
    parquet_scenario(
        folder / "probe", image=pool[:32], label=[0, 1] * 16, split=["train"] * 24 + ["test"] * 8
    )
    images = [pool[row % 64] for row in range(len(task))]
    file = parquet_scenario(
        folder, 'probe = "probe/own.parquet"', image=images, task=task, split=["train"] * len(task)
    )
    file.write_text(file.read_text().replace("classification", "self-supervised"))
    return file


def training_rate(folder, strategy, device, side, count, epochs, *options, **settings):
    """Images a second over a second task, whose time includes all but the probe."""
    file = sequence_scenario(folder, side, [2, count])
    record = command(file, strategy, device, "--scenario-set", f"epochs={epochs}", *options, **settings)
    return count * epochs / (record.seconds.train + record.seconds.data), record
