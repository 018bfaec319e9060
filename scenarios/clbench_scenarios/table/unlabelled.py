"""A self-supervised scenario over the user's own images, with a labelled probe."""

from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt

from clbench import (
    Colours,
    Images,
    Patch,
    Picture,
    SelfSupervised,
    SelfSupervisedConfig,
    Stream,
    UserError,
    probed_stream,
    some,
    tiles,
)
from clbench_scenarios.table.common import Bands, FileConfig, locate, without_leaks
from clbench_scenarios.table.readers import Layout, read

TASKS = Layout(("task", "split"), "task, split and image", (("image",), ("task",), ("split",)))
PROBE = Layout(
    ("split", "label"),
    "split, image, and either labels or label",
    (("image",), ("split",), ("labels", "label")),
)

Part = tuple[list[Patch], list[Picture], list[str]]


class UnlabelledConfig(SelfSupervisedConfig, FileConfig):
    probe: str = Field(exclude=True)
    """The labelled images: a Parquet or CSV file, or a folder split/class/image."""
    tile: PositiveInt | None = None
    """Cut the tasks' images into non-overlapping squares of this side."""
    probe_bands: Bands | None = None
    """As `bands`, for the probe's images."""
    probe_white: PositiveFloat | None = None
    """As `white`, for the probe's images."""


class UnlabelledTable(SelfSupervised):
    Config = UnlabelledConfig
    config: UnlabelledConfig

    def __init__(self, config: UnlabelledConfig, data: Path | None) -> None:
        super().__init__(config, data)
        self.strategy_defaults = config.strategy_defaults

    def stream(self) -> Stream:
        (patches, pictures, notes), (probes, labelled, more) = self._tasks(), self._probe()
        return probed_stream(
            Images(pictures + labelled, self.config.size),
            patches + probes,
            notes=[*self.config.notes, *notes, *more],
        )

    def _tasks(self) -> Part:
        columns = read(locate(self.data, self.config.data), TASKS)
        splits = columns.splits()
        tasks = columns.required("task", list(splits))
        ids, pictures = columns.pictures(list(splits), self.config.colours)
        patches = [
            Patch(name, "train" if split == "train" else "val", task)
            for name, split, task in zip(ids, splits.values(), tasks, strict=True)
        ]
        patches, pictures, notes = _apart(patches, pictures, "train")
        if not (side := self.config.tile):
            return patches, pictures, notes
        cut = list(zip(patches, tiles(pictures, side), strict=True))
        if small := [patch.id for patch, squares in cut if not squares]:
            raise UserError(
                f"No tile of {side} pixels fits into {some(small, 3)}. Lower `tile`, or remove them."
            )
        patches = [patch._replace(id=f"{patch.id}@{place}") for patch, squares in cut for place, _ in squares]
        return patches, [picture for _, squares in cut for _, picture in squares], notes

    def _probe(self) -> Part:
        columns = read(locate(self.data, self.config.probe), PROBE)
        splits = columns.splits()
        rows = list(splits)
        labels = (
            columns.lists("labels", rows) if "labels" in columns else zip(columns.required("label", rows))
        )
        ids, pictures = columns.pictures(rows, Colours(self.config.probe_bands, self.config.probe_white))
        patches = [
            Patch(name, "probe-train" if split == "train" else "probe-test", labels=tuple(names))
            for name, split, names in zip(ids, splits.values(), labels, strict=True)
        ]
        return _apart(patches, pictures, "probe-train")


def _apart(patches: list[Patch], pictures: list[Picture], learnt: str) -> Part:
    kept, notes = without_leaks(
        Images(pictures).identities, [p.id for p in patches], [p.split == learnt for p in patches]
    )
    return [patches[row] for row in kept], [pictures[row] for row in kept], notes
