"""A data set split by class into tasks, with the metrics of class-incremental learning."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from clbench import (
    Array,
    Classification,
    DataMissing,
    Metric,
    Predictions,
    Sample,
    ScenarioConfig,
    Stream,
    UserError,
    data_dir,
    labelled_stream,
)


class Part(NamedTuple):
    images: NDArray[np.uint8]
    labels: NDArray[Any]


class SplitConfig(ScenarioConfig):
    shuffle: bool = True
    """Reorder each task's samples, anew for each seed and epoch."""
    tasks: PositiveInt = 5
    """Each has the same number of classes, taken in the data set's order."""


class Split(Classification):
    Config: ClassVar[type[SplitConfig]] = SplitConfig
    config: SplitConfig
    name: ClassVar[str]

    @property
    def root(self) -> Path:
        """What torchvision calls the root. Nothing is written there but downloads the user agrees to."""
        return self.data or data_dir() / "torchvision"

    @abstractmethod
    def read(self) -> tuple[Part, Part, Sequence[str], list[str]]:
        """The training and the test part, the class names, and notes."""

    def stream(self) -> Stream:
        if missing := self.downloads():
            command = f"clbench data fetch {self.name}" + (f' --data "{self.data}"' if self.data else "")
            steps = [f"  from {download.url}\n  to   {download.path}" for download in missing]
            raise DataMissing(
                "\n".join([f"The data is missing. Run `{command}`, or download by hand:", *steps])
            )
        train, test, classes, notes = self.read()
        per_task, rest = divmod(len(classes), self.config.tasks)
        if rest:
            raise UserError(
                f"tasks={self.config.tasks} must divide the {len(classes)} classes. Choose a divisor."
            )
        names = [f"{first}-{first + per_task - 1}" for first in range(0, len(classes), per_task)]
        order = np.argsort(train.labels // per_task, kind="stable")
        samples = [
            Sample(f"{split}:{row}", classes[labels[row]], split, names[labels[row] // per_task])
            for split, labels, rows in (
                ("train", train.labels.tolist(), order),
                ("test", test.labels.tolist(), range(len(test.labels))),
            )
            for row in rows
        ]
        return labelled_stream(
            Array(np.concatenate([train.images[order], test.images])), samples, classes, notes
        )

    def score(self, stream: Stream, predictions: Sequence[Predictions]) -> list[Metric]:
        truth, last = stream.labels[stream.held_out["test"]], len(predictions)
        members = np.array([np.isin(truth, stream.labels[rows]) for rows in stream.tasks.values()])
        correct = np.array([predicted["class"] == truth for predicted in predictions])
        on_task = correct.astype(float) @ members.T / members.sum(1)  # [after task, on task]
        so_far = [right[seen].mean() for right, seen in zip(correct, members.cumsum(0) > 0, strict=True)]

        metrics = super().score(stream, predictions)
        for t in range(last):
            metrics += [
                Metric(
                    task=t + 1,
                    name="task_accuracy",
                    label=name,
                    value=on_task[t, j],
                    support=members[j].sum(),
                )
                for j, name in enumerate(list(stream.tasks)[: t + 1])
            ]
            metrics.append(Metric(task=t + 1, name="seen_accuracy", value=so_far[t]))
        whole = {"final_accuracy": so_far[-1], "average_accuracy": fmean(so_far)}
        if earlier := range(last - 1):
            whole["forgetting"] = fmean(on_task[j:-1, j].max() - on_task[-1, j] for j in earlier)
            whole["backward_transfer"] = fmean(on_task[-1, j] - on_task[j, j] for j in earlier)
        return metrics + [Metric(task=last, name=name, value=value) for name, value in whole.items()]
