"""Split MNIST and Split Fashion-MNIST."""

import gzip
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torchvision import datasets

from clbench import Array, Download, Sample, Stream, UserError, labelled_stream
from clbench_scenarios.classic.split import Split

TRAINING_COUNTS = {
    "MNIST": [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949],
    "FashionMNIST": [6000] * 10,
}


class Part(NamedTuple):
    images: NDArray[np.uint8]
    labels: NDArray[Any]


class SplitMnist(Split):
    name = "split-mnist"
    source: ClassVar[Any] = datasets.MNIST
    classes: ClassVar[Sequence[str]] = tuple("0123456789")
    licence = "MNIST is by LeCun, Cortes and Burges, from data of the US National Institute of Standards."
    # Avalanche's SimpleMLP on standardised pixels, which published results use.
    pixel_statistics = (0.1307, 0.3081)
    strategy_defaults: Mapping[str, Any] = MappingProxyType(
        {"backbone": "none", "hidden": (512,), "dropout": 0.5}
    )

    @property
    def raw(self) -> Path:
        return self.root / str(self.source.__name__) / "raw"

    def _find(self, packed: str) -> Path | None:
        """In torchvision's place or straight in the folder, unpacked or not."""
        paths = (
            folder / name for folder in (self.raw, self.root) for name in (packed.removesuffix(".gz"), packed)
        )
        return next(filter(Path.is_file, paths), None)

    def downloads(self) -> list[Download]:
        return [
            Download(
                self.source.mirrors[0] + name,
                self.raw / name,
                f"{self.source.__name__}, {name}",
                f"md5:{md5}",
            )
            for name, md5 in self.source.resources
            if not self._find(name)
        ]

    def stream(self) -> Stream:
        """The rows lie task by task in the natural order, which the boards' fingerprints cover."""
        self.require_data()
        train, test, notes = self._read()
        size = max(1, len(self.classes) // self.config.tasks)
        order = np.argsort(train.labels // size, kind="stable")
        samples = [
            Sample(f"{split}:{row}", self.classes[labels[row]], split, f"{first}-{first + size - 1}")
            for split, labels, rows in (
                ("train", train.labels.tolist(), order.tolist()),
                ("test", test.labels.tolist(), range(len(test.labels))),
            )
            for row in rows
            for first in [labels[row] // size * size]
        ]
        return labelled_stream(
            Array(np.concatenate([train.images[order], test.images])), samples, self.classes, notes
        )

    def _read(self) -> tuple[Part, Part, list[str]]:
        arrays = [_read_idx(self._find(name) or self.raw / name) for name, _ in self.source.resources]
        train, test = Part(arrays[0][..., None], arrays[1]), Part(arrays[2][..., None], arrays[3])
        if any(len(part.images) != len(part.labels) or part.labels.max() > 9 for part in (train, test)):
            raise UserError(
                f"The images and labels in {self.root} do not belong together. Download them again."
            )
        title, counts = self.source.__name__, np.bincount(train.labels).tolist()
        for other, published in TRAINING_COUNTS.items():  # the two sets have the same file names
            if counts == published and other != title:
                raise UserError(f"{self.root} holds {other}, not {title}. Name another folder with --data.")
        differs = counts != TRAINING_COUNTS[title]
        return train, test, [f"The class counts are not those of {title}."] if differs else []


class SplitFashion(SplitMnist):
    name = "split-fashion-mnist"
    source = datasets.FashionMNIST
    classes = datasets.FashionMNIST.classes
    pixel_statistics = (0.2860, 0.3530)
    licence = "Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) has the MIT licence."


def _read_idx(path: Path) -> NDArray[np.uint8]:
    """torchvision's reader cannot take a .gz file without unpacking it into the user's folder."""
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(content, ">i4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged or incomplete. Delete it and download it again.") from error
