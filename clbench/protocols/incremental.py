"""The metrics of class-incremental and online learning, which score only the classes that have come so
far."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from clbench.contract.scenario import Rows, Stream
from clbench.records.schema import Metric, Predictions

Mask = NDArray[np.bool_]


def classes_in(stream: Stream, rows: Rows) -> Mask:
    return np.bincount(stream.labels[rows], minlength=len(stream.classes)) > 0


def classes_by_task(stream: Stream) -> Mask:
    """(tasks, classes)."""
    return np.stack([classes_in(stream, rows) for rows in stream.tasks.values()])


def is_disjoint(stream: Stream) -> bool:
    return bool(classes_by_task(stream).sum(0).max() == 1)


def incremental_metrics(stream: Stream, truth: Rows, predictions: Sequence[Predictions]) -> list[Metric]:
    members, last = classes_by_task(stream)[:, truth], len(predictions)
    correct = np.array([predicted["class"] == truth for predicted in predictions])
    so_far = {
        t: right[seen].mean()
        for t, (right, seen) in enumerate(zip(correct, members.cumsum(0) > 0, strict=True))
        if seen.any()
    }
    names, sizes = list(stream.tasks), members.sum(1)
    scored = np.flatnonzero(sizes).tolist() if is_disjoint(stream) else []
    on_task = correct.astype(float) @ members.T / sizes.clip(1)  # [after task, on task]

    metrics = []
    for t, accuracy in so_far.items():
        metrics += [
            Metric(task=t + 1, name="task_accuracy", label=names[j], value=on_task[t, j], support=sizes[j])
            for j in scored
            if j <= t
        ]
        metrics.append(Metric(task=t + 1, name="seen_accuracy", value=accuracy))
    whole = {"final_accuracy": so_far[last - 1], "average_accuracy": fmean(so_far.values())} if so_far else {}
    within_task = predictions[-1].get("within_task")
    if earlier := [j for j in scored if j < last - 1]:
        # Records of format 1, which have no `within_task`, left the last task out of the best accuracy.
        best = on_task[: last if within_task is not None else -1]
        whole["forgetting"] = fmean(best[j:, j].max() - on_task[-1, j] for j in earlier)
        whole["backward_transfer"] = fmean(on_task[-1, j] - on_task[j, j] for j in earlier)
    if scored and within_task is not None:
        whole["task_incremental_accuracy"] = fmean((within_task == truth)[members[j]].mean() for j in scored)
    return metrics + [Metric(task=last, name=name, value=value) for name, value in whole.items()]


def anytime_metrics(truth: Rows, predictions: Sequence[Predictions], every: int) -> list[Metric]:
    """The curve belongs to the whole run, and each point is labelled with its number of training samples."""
    points = [
        (predicted, seen[truth])
        for of_task in predictions
        for predicted, seen in zip(
            of_task.get("anytime_class", ()), of_task.get("anytime_seen", ()), strict=True
        )
    ]
    curve = [
        Metric(
            task=len(predictions),
            name="online_accuracy",
            label=str(number * every),
            value=(predicted == truth)[scored].mean(),
            support=int(scored.sum()),
        )
        for number, (predicted, scored) in enumerate(points, 1)
        if scored.any()
    ]
    mean = (
        [Metric(task=len(predictions), name="anytime_accuracy", value=fmean(m.value for m in curve))]
        if curve
        else []
    )
    return curve + mean
