"""A classification scenario over the user's own table or folders."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clbench import Array, Classification, Images, Sample, Stream, UserError, labelled_stream, some
from clbench_scenarios.table.common import FileConfig, locate, without_leaks
from clbench_scenarios.table.readers import Layout, read

DISTINCT_VALUES = 16
LAYOUT = Layout(
    ("task", "split", "label"),
    "label, task, split, and either image or features",
    (("image", "features"), ("label",), ("task",), ("split",)),
)


class Table(Classification):
    Config = FileConfig
    config: FileConfig

    def __init__(self, config: FileConfig, data: Path | None) -> None:
        super().__init__(config, data)
        self.strategy_defaults = config.strategy_defaults

    def stream(self) -> Stream:
        columns = read(locate(self.data, self.config.data), LAYOUT)
        splits, tasks = columns.splits(), columns.text("task")
        rows = list(splits)
        columns.required("task", [row for row in rows if splits[row] == "train"])
        labels = columns.required("label", rows)
        ids, pictures = (
            columns.pictures(rows, self.config.colours) if "image" in columns else (columns.ids(rows), [])
        )
        samples = list(map(Sample, ids, labels, splits.values(), (tasks[row] for row in rows)))
        features = np.empty((0, 0), np.float32) if pictures else columns.features(rows)
        identities = Images(pictures).identities if pictures else _identities(features)
        kept, notes = without_leaks(identities, ids, [sample.split == "train" for sample in samples])
        samples = [samples[row] for row in kept]
        if notes and all(sample.split == "train" for sample in samples):
            raise UserError("Every evaluation sample is also a training sample. Hold some samples out.")
        inputs = (
            Images([pictures[row] for row in kept], self.config.size)
            if pictures
            else Array(features[kept] if notes else features)
        )
        return labelled_stream(inputs, samples, notes=[*self.config.notes, *_warnings(samples), *notes])


def _identities(features: NDArray[np.float32]) -> list[Hashable]:
    """Rows of a few distinct values, such as counts or indicators, can be equal by chance."""
    digests = [hashlib.sha256(row.data).digest() for row in features]
    repeated = {digest for digest, count in Counter(digests).items() if count > 1}
    return [
        digest if digest in repeated and len(np.unique(features[row])) >= DISTINCT_VALUES else row
        for row, digest in enumerate(digests)
    ]


def _warnings(samples: list[Sample]) -> list[str]:
    spellings = defaultdict(set)
    for label in {sample.label for sample in samples}:
        spellings[label.casefold()].add(label)
    notes = []
    if alike := sorted(" and ".join(sorted(names)) for names in spellings.values() if len(names) > 1):
        notes.append(f"Labels that differ only in letter case count as different classes: {some(alike)}.")
    trained = {sample.task for sample in samples if sample.split == "train"}
    if empty := sorted({sample.task for sample in samples} - trained - {""}):
        notes.append(
            f"Tasks without training samples are left out, though their samples are scored: {some(empty)}."
        )
    return notes
