"""A classification scenario over the user's own table or folders."""

from collections import defaultdict
from pathlib import Path

from pydantic import Field

from clbench import (
    Array,
    Classification,
    Images,
    Inputs,
    Sample,
    ScenarioConfig,
    Stream,
    UserError,
    labelled_stream,
    some,
)
from clbench_scenarios.table.readers import Columns, read

SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


class TableConfig(ScenarioConfig):
    # Neither is part of the scenario's identity: the fingerprint covers the data wherever it lies, and
    # the backbone ends up in the strategy's config.
    data: str = Field(exclude=True)
    """A Parquet or CSV file, or a folder task/split/class/image, relative to the scenario file."""
    backbone: str | None = Field(None, exclude=True)
    """The default backbone for strategies."""
    size: int | None = Field(None, ge=1, le=1024)
    """Side of the square that images are scaled and cropped to. Unset, it follows the images, up to 256."""


class Table(Classification):
    Config = TableConfig
    config: TableConfig

    def __init__(self, config: TableConfig, data: Path | None) -> None:
        super().__init__(config, data)
        self.backbone = config.backbone

    def stream(self) -> Stream:
        columns = read((self.data or Path()) / Path(self.config.data.replace("\\", "/")).expanduser())
        samples = _samples(columns)
        notes = _warnings(samples)
        inputs: Inputs
        if "features" in columns:
            names, inputs = {}, Array(columns.features(list(samples)))
        else:
            found, blobs = columns.images(list(samples))
            names = dict(zip(samples, found, strict=True))
            inputs = images = Images(blobs, self.config.size)
            digests = dict(zip(samples, images.digests, strict=True))
            trained = {digests[row] for row, sample in samples.items() if sample.split == "train"}
            if leaked := {
                row for row, s in samples.items() if s.split != "train" and digests[row] in trained
            }:
                inputs = Images(
                    [b for row, b in zip(samples, blobs, strict=True) if row not in leaked], images.size
                )
                samples = {row: sample for row, sample in samples.items() if row not in leaked}
                which = some([names[row] or f"row {row + 1}" for row in sorted(leaked)], 3)
                if all(sample.split == "train" for sample in samples.values()):
                    raise UserError("Every evaluation image is also a training image. Hold some images out.")
                notes.append(f"Not scored, because the same image is in the training split: {which}.")
        named = [s._replace(id=s.id or names.get(row) or str(row + 1)) for row, s in samples.items()]
        return labelled_stream(inputs, named, notes=notes)


def _samples(columns: Columns) -> dict[int, Sample]:
    """The rows that are used, by their number: the training split, and `test` or else `val`."""
    splits = columns.text("split")
    for row, split in enumerate(splits):
        if split.lower() not in SPLITS:
            raise UserError(f"{columns.where(row)} has the split {split!r}. Use train, val or test.")
        splits[row] = SPLITS[split.lower()]
    used = ("train", "test" if "test" in splits else "val")
    ids = columns.text("id") if "id" in columns else [""] * len(splits)
    rows = map(Sample, ids, columns.text("label"), splits, columns.text("task"))
    samples = {row: sample for row, sample in enumerate(rows) if sample.split in used}
    for row, sample in samples.items():
        if not sample.label or (sample.split == "train" and not sample.task):
            missing = "task" if sample.label else "label"
            raise UserError(f"{columns.where(row)} has no {missing}. Fill it in or remove the row.")
    if not samples:
        raise UserError(f"{columns.path} has no rows. Add a train split and a val or test split.")
    return samples


def _warnings(samples: dict[int, Sample]) -> list[str]:
    spellings = defaultdict(set)
    for label in {sample.label for sample in samples.values()}:
        spellings[label.casefold()].add(label)
    alike = sorted(" and ".join(sorted(names)) for names in spellings.values() if len(names) > 1)
    notes = (
        [f"Labels that differ only in letter case count as different classes: {some(alike)}."]
        if alike
        else []
    )
    trained = {sample.task for sample in samples.values() if sample.split == "train"}
    if empty := sorted({sample.task for sample in samples.values()} - trained - {""}):
        notes.append(
            f"Tasks without training samples are left out, though their samples are scored: {some(empty)}."
        )
    return notes
