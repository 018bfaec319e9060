"""Split CIFAR-100."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import PositiveInt
from torchvision.datasets import CIFAR100
from torchvision.datasets.utils import check_integrity, extract_archive

from clbench import Download, UserError
from clbench_scenarios.classic.split import Part, Split, SplitConfig


class CifarConfig(SplitConfig):
    tasks: PositiveInt = 10
    """Each has the same number of classes, taken in the data set's order."""


class SplitCifar100(Split):
    Config = CifarConfig
    name = "split-cifar100"
    licence = "CIFAR-100 is by Krizhevsky (2009), who asks that his report be cited. No licence is stated."

    @property
    def root(self) -> Path:
        given = super().root
        return given.parent if given.name == CIFAR100.base_folder else given

    def downloads(self) -> list[Download]:
        archive = self.root / CIFAR100.filename
        if archive.exists() or (self.root / CIFAR100.base_folder).exists():
            return []
        return [Download(CIFAR100.url, archive, "CIFAR-100 (169 MB)", f"md5:{CIFAR100.tgz_md5}")]

    def read(self) -> tuple[Part, Part, Sequence[str], list[str]]:
        """The files are pickles. torchvision opens them only if they have the published checksums."""
        source = self.root / CIFAR100.base_folder
        with tempfile.TemporaryDirectory() as scratch:
            root = self.root if source.exists() else scratch
            if not source.exists() and check_integrity(
                source := self.root / CIFAR100.filename, CIFAR100.tgz_md5
            ):
                extract_archive(source, scratch)
            try:
                train, test = (CIFAR100(root, train=flag) for flag in (True, False))
            except RuntimeError as error:
                raise UserError(
                    f"{source} is not the published CIFAR-100. Delete it and download it again."
                ) from error
        return (
            Part(train.data, np.array(train.targets)),
            Part(test.data, np.array(test.targets)),
            train.classes,
            [],
        )
