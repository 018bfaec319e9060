"""A data set from its publisher's files, an ImageFolder or Hugging Face shards, always in one order.

The rows are sorted by their content, so all copies with the same content share a board.
"""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import ClassVar, NamedTuple

from clbench import (
    Array,
    Blob,
    Download,
    Images,
    Picture,
    Sample,
    Stream,
    UserError,
    is_litter,
    labelled_stream,
    members,
    natural,
    some,
)
from clbench_scenarios.classic.split import Split
from clbench_scenarios.table.folders import walk
from clbench_scenarios.table.header import Layout
from clbench_scenarios.table.readers import read
from clbench_scenarios.table.splits import SPLITS

COPY = Layout(("split", "label"), "an image and a label", (("image",), ("label",), ("split",)))
HELD_ONE_IN = 5
"""The share of each class that is scored, if the copy has no split."""


class Listing(NamedTuple):
    inputs: Array | Images
    samples: list[Sample]


class Published(Split):
    title: ClassVar[str]
    url: ClassVar[str]
    md5: ClassVar[str]
    size: ClassVar[str]
    """Of the download."""
    unpacked: ClassVar[tuple[str, ...]]
    """The folders that the publisher's archive, or torchvision, unpacks to."""
    counts: ClassVar[tuple[int, int]]
    """Its training and test images."""
    classes: ClassVar[Sequence[str]] = ()
    """In the publisher's order. If there are none, they are the copy's names, sorted."""
    columns: ClassVar[dict[str, str]] = {}
    """The names of the columns in Hugging Face's copy, where their types do not tell."""
    by_pixels: ClassVar[bool] = True
    """Whether its images are small, so that copies in any lossless format can be compared by their pixels."""

    @abstractmethod
    def publishers(self, source: Path) -> Listing | None:
        """The content of an archive or folder, unless it is not laid out as the publisher's."""

    @property
    def archive(self) -> Path:
        return self.root / self.url.rpartition("/")[2]

    def _source(self) -> Path | None:
        if self.root.is_file():
            return self.root
        for path in (*(self.root / name for name in self.unpacked), self.archive):
            if path.exists():
                return path
        others = (
            p
            for p in self.root.glob("*")
            if not is_litter(p.name)
            and (p.is_dir() or p.suffix not in (".gz", ".tgz", ".zip", ".tar", ".unverified"))
        )
        return self.root if self.data and self._is_copy(list(others)) else None

    def _is_copy(self, entries: list[Path]) -> bool:
        """A torchvision root that holds other data sets is none."""
        return self.root.name in self.unpacked or any(
            path.name.lower() in (*SPLITS, "data")
            or path.suffix == ".parquet"
            or self._is_class(path.name)
            or (path.is_dir() and any(path.glob("*.parquet")))
            for path in entries
        )

    def _is_class(self, name: str) -> bool:
        return _plain(name) in map(_plain, self.classes) or bool(re.fullmatch(r"n\d{8}|\d{3}\..+", name))

    def downloads(self) -> list[Download]:
        return (
            []
            if self._source()
            else [Download(self.url, self.archive, f"{self.title} ({self.size})", f"md5:{self.md5}")]
        )

    def stream(self) -> Stream:
        self.require_data()
        source = self._source() or self.root
        inputs, samples = self.publishers(source) or self._copy(source)
        if not samples:
            raise UserError(f"{source} holds no images of {self.title}. Name another folder with --data.")
        names = self._names({sample.label for sample in samples})
        classes = [name for name in self.classes if name in names.values()] or sorted(names, key=natural)
        if self.by_pixels:
            inputs = Array(inputs.load())
        position, keys = {name: index for index, name in enumerate(classes)}, inputs.identities
        order = sorted(
            range(len(samples)), key=lambda row: (position[names[samples[row].label]], str(keys[row]))
        )
        splits, notes = self._splits([samples[row] for row in order])
        rows = [
            row
            for wanted in ("train", "test")
            for row, split in zip(order, splits, strict=True)
            if split == wanted
        ]
        split_of = dict(zip(order, splits, strict=True))
        kept = [Sample(samples[row].id, names[samples[row].label], split_of[row], "all") for row in rows]

        trained = {keys[row] for row in rows if split_of[row] == "train"}
        if repeated := sum(keys[row] in trained for row in rows if split_of[row] == "test"):
            notes.append(
                f"Test images that repeat a training image: {repeated:,}. They are scored, as in the "
                "literature."
            )
        if (found := (splits.count("train"), splits.count("test"))) != self.counts:
            notes.append(
                f"This copy has {found[0]:,} training and {found[1]:,} test images, but {self.title} has "
                f"{self.counts[0]:,} and {self.counts[1]:,}."
            )
        return labelled_stream(inputs.subset(rows), kept, classes, notes)

    def _copy(self, source: Path) -> Listing:
        split_up = source.is_file() or any(path.name.lower() in SPLITS for path in source.iterdir())
        columns = read(source, COPY._replace(folders=COPY.folders[not split_up :], preferred=self.columns))
        labels = columns.names("label")
        splits = columns.text("split") if "split" in columns else [""] * len(labels)
        rows = [row for row, label in enumerate(labels) if label not in ("", "-1")]
        paths, pictures = columns.pictures(rows)
        samples = map(
            Sample,
            columns.ids(rows, paths),
            (labels[r] for r in rows),
            (SPLITS.get(splits[r].lower(), splits[r]) for r in rows),
        )
        return Listing(Images(pictures), list(samples))

    def _names(self, found: set[str]) -> dict[str, str]:
        """The publisher's name for each of a copy's, which may be a number or be spelt a little
        differently."""
        if not self.classes:
            return {name: name for name in found}
        known = {_plain(name): name for name in self.classes} | dict(
            zip(map(str, range(len(self.classes))), self.classes, strict=True)
        )
        matches = {name: get_close_matches(_plain(name), known, 1, 0.8) for name in found}
        names = {name: known[match[0]] for name, match in matches.items() if match}
        twice = {name for name, count in Counter(names.values()).items() if count > 1}
        if stray := sorted(name for name in found if name not in names or names[name] in twice):
            raise UserError(
                f"{self.root} has the classes {some(stray)}, which are not those of {self.title}. Name "
                "another folder with --data."
            )
        return names

    def _splits(self, samples: list[Sample]) -> tuple[list[str], list[str]]:
        """The samples lie class by class. Their content orders them, which is as good as a random draw."""
        present = {sample.split for sample in samples}
        if stray := sorted(present - {"", *SPLITS.values()}):
            raise UserError(f"{self.root} has the split {some(stray)}. Keep only train and test there.")
        if len(present) > 1:
            scored = "test" if "test" in present else "val"
            unused = ["The copy's val images are not used."] if {"val", "test"} <= present else []
            return [{"train": "train", scored: "test"}.get(sample.split, "") for sample in samples], unused
        splits = ["train" if (row + 1) % HELD_ONE_IN else "test" for row in range(len(samples))]
        return splits, [
            "The data comes without a split, so clbench holds out a fixed fifth of each class. "
            "Papers use other splits."
        ]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]|buildings$", "", name.lower())


def files(source: Path) -> Iterator[tuple[str, Blob]]:
    """Those of an archive or a folder, by their paths within it."""
    if source.is_file():
        return members(source)
    return (("/".join(parts), Blob.file(source.joinpath(*parts))) for parts in walk(source) if parts[-1])


def listing(found: Sequence[tuple[str, Blob, str, str]]) -> Listing:
    """From each image's path, content, class and split."""
    samples = [Sample(path, label, split) for path, _, label, split in found]
    return Listing(Images([Picture(blob) for _, blob, *_ in found]), samples)
