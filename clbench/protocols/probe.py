"""Self-supervised task sequences, scored by a labelled probe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import PositiveInt
from sklearn.metrics import average_precision_score

from clbench.base.errors import UserError
from clbench.base.progress import some
from clbench.contract.scenario import HELD_OUT_ONE_IN, Ask, Scenario, ScenarioConfig, Stream
from clbench.data.inputs import Inputs
from clbench.protocols import mlknn
from clbench.protocols.classification import natural
from clbench.protocols.leaks import copied_rows
from clbench.records.schema import Metric, Predictions

NEIGHBOURS = 10


class Patch(NamedTuple):
    """An unlabelled image of a task, or a labelled one of the probe."""

    id: str
    split: Literal["train", "val", "probe-train", "probe-test"]
    task: str = ""
    labels: tuple[str, ...] = ()


def probed_stream(
    inputs: Inputs, patches: Sequence[Patch], order: Sequence[str] = (), notes: Sequence[str] = ()
) -> Stream:
    """Tasks run in `order`, else in the order of their first training patch."""
    rows: dict[tuple[str, str], list[int]] = {}
    for row, patch in enumerate(patches):
        rows.setdefault((patch.split, patch.task), []).append(row)
    order = order or [task for split, task in rows if split == "train"]
    if not order:
        raise UserError("The data has no training samples. Give some rows the split train.")
    if len(rows.get(("probe-train", ""), [])) <= NEIGHBOURS or ("probe-test", "") not in rows:
        raise UserError(f"The probe needs more than {NEIGHBOURS} training samples, and a val or test split.")

    classes = sorted({label for patch in patches for label in patch.labels}, key=natural)
    labels, number = np.zeros((len(patches), len(classes)), bool), {name: i for i, name in enumerate(classes)}
    for row, patch in enumerate(patches):
        labels[row, [number[label] for label in patch.labels]] = True
    scored = labels[rows["probe-test", ""]].sum(0)
    if not scored.any():
        raise UserError("None of the probe's evaluation samples has a label. Fill in their labels.")
    if not labels[rows["probe-train", ""]][:, scored > 0].any():
        raise UserError(
            "No label of the probe's evaluation samples has training samples. Use the same labels in both."
        )
    notes = list(notes)
    if unscored := [name for name, present in zip(classes, scored, strict=True) if not present]:
        notes.append(f"No positive evaluation samples, so left out of macro mAP: {some(unscored)}.")
    if stray := [task or "(none)" for split, task in rows if split == "val" and task not in order]:
        notes.append(f"Held-out samples of tasks without training samples are not used: {some(stray)}.")

    held_out = {f"val:{task}": rows["val", task] for task in order if ("val", task) in rows}
    held_out |= {split: rows[split, ""] for split in ("probe-train", "probe-test")}
    return Stream(
        inputs=inputs,
        ids=[patch.id for patch in patches],
        labels=labels,
        classes=classes,
        tasks={task: np.array(rows["train", task], np.int64) for task in order},
        held_out={split: np.array(members, np.int64) for split, members in held_out.items()},
        notes=notes,
    )


class SelfSupervisedConfig(ScenarioConfig):
    batch_size: PositiveInt = 128
    """Samples per training batch."""
    epochs: PositiveInt = 300
    """Passes over each task."""
    shuffle: bool = True
    """Reorder each task's samples, anew for each seed and epoch."""


class SelfSupervised(Scenario):
    """After every task: ML-kNN on the probe's embeddings, and each task's held-out reconstruction loss."""

    Config: ClassVar[type[SelfSupervisedConfig]] = SelfSupervisedConfig
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {},
        "tiny": {"epochs": 40, "batch_size": 64},
    }

    def for_selection(self, stream: Stream) -> Stream:
        """Every fifth of the probe's training samples stands in for its test samples."""
        rows = stream.held_out["probe-train"]
        train, test = np.setdiff1d(rows, rows[::HELD_OUT_ONE_IN]), rows[::HELD_OUT_ONE_IN]
        train = np.setdiff1d(train, copied_rows(stream.inputs, [train.tolist()], test.tolist()))
        if len(train) <= NEIGHBOURS or not stream.labels[test].any():
            raise UserError(
                "The probe has too few labelled training samples for selection. Sweep without it."
            )
        return replace(stream, held_out={"probe-train": train, "probe-test": test})

    def predict(self, stream: Stream, ask: Ask) -> Predictions:
        train, test = (ask("embed", stream.held_out[split]) for split in ("probe-train", "probe-test"))
        if train.ndim != 2 or not (np.isfinite(train).all() and np.isfinite(test).all()):
            raise UserError("The strategy's embed must give one row of finite numbers for each sample.")
        labels = stream.labels[stream.held_out["probe-train"]]
        predictions: Predictions = {"posterior": mlknn.posteriors(train, labels, test, NEIGHBOURS)}
        if ask.offers("reconstruction_loss") and (tasks := _validated(stream)):
            losses = (ask("reconstruction_loss", stream.held_out[f"val:{task}"]) for task in tasks)
            predictions["reconstruction_loss"] = np.array([loss.mean(dtype=np.float64) for loss in losses])
        return predictions

    def score(self, stream: Stream, predictions: Sequence[Predictions]) -> list[Metric]:
        truth = stream.labels[stream.held_out["probe-test"]]
        metrics = []
        for task, predicted in enumerate(predictions, 1):
            each = [
                Metric(
                    task=task,
                    name="average_precision",
                    label=label,
                    value=average_precision_score(positive, posterior),
                    support=positive.sum(),
                )
                for label, positive, posterior in zip(
                    stream.classes, truth.T, predicted["posterior"].T, strict=True
                )
                if positive.any()
            ]
            micro = average_precision_score(truth.ravel(), predicted["posterior"].ravel())
            metrics += [
                *each,
                Metric(task=task, name="micro_map", value=micro, support=len(truth)),
                Metric(task=task, name="macro_map", value=fmean(m.value for m in each), support=len(truth)),
            ]
        return metrics + (
            _reconstruction(stream, predictions) if "reconstruction_loss" in predictions[0] else []
        )


def _validated(stream: Stream) -> list[str]:
    return [task for task in stream.tasks if f"val:{task}" in stream.held_out]


def _reconstruction(stream: Stream, predictions: Sequence[Predictions]) -> list[Metric]:
    metrics, rises = [], []
    losses = np.stack([predicted["reconstruction_loss"] for predicted in predictions])
    for name, history in zip(_validated(stream), losses.T, strict=True):
        support, learnt = len(stream.held_out[f"val:{name}"]), list(stream.tasks).index(name)
        metrics += [
            Metric(
                task=task, name="reconstruction_loss", label=name, value=loss, support=support, fraction=False
            )
            for task, loss in enumerate(history, 1)
        ]
        if learnt < len(history) - 1:
            rises.append(history[-1] - history[learnt])
    if rises:
        metrics.append(
            Metric(
                task=len(losses),
                name="reconstruction_forgetting",
                value=fmean(rises),
                fraction=False,
            )
        )
    return metrics
