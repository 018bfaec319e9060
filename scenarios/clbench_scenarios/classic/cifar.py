"""Split CIFAR-10 and Split CIFAR-100."""

import tempfile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torchvision.datasets import CIFAR10, CIFAR100
from torchvision.datasets.utils import check_integrity, extract_archive

from clbench import Array, Sample, UserError
from clbench_scenarios.classic.copies import Listing, Published
from clbench_scenarios.classic.split import TenTasks

TEN = "airplane automobile bird cat deer dog frog horse ship truck"
HUNDRED = """
apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can
castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin
elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard
lobster man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear
pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark
shrew skunk skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone
television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""


class SplitCifar10(Published):
    name, title, size, counts = "split-cifar10", "CIFAR-10", "170 MB", (50_000, 10_000)
    source: ClassVar[Any] = CIFAR10
    url, md5, unpacked = CIFAR10.url, CIFAR10.tgz_md5, (CIFAR10.base_folder,)
    classes = TEN.split()
    licence = "CIFAR is by Krizhevsky (2009), who asks that his report be cited. No licence is stated."

    def publishers(self, source: Path) -> Listing | None:
        """The files are pickles. torchvision opens them only if they have the published checksums."""
        if source.name != self.source.base_folder and not source.name.endswith(".tar.gz"):
            return None
        with tempfile.TemporaryDirectory() as scratch:
            if source.is_file() and check_integrity(source, self.source.tgz_md5):
                extract_archive(source, scratch)
            try:
                parts = {
                    s: self.source(scratch if source.is_file() else source.parent, train=s == "train")
                    for s in ("train", "test")
                }
            except RuntimeError as error:
                raise UserError(
                    f"{source} is not the published {self.title}. Delete it and download it again."
                ) from error
        samples = [
            Sample(f"{split}:{row}", str(label), split)
            for split, part in parts.items()
            for row, label in enumerate(part.targets)
        ]
        return Listing(Array(np.concatenate([part.data for part in parts.values()])), samples)


class SplitCifar100(SplitCifar10):
    Config = TenTasks
    name, title, size = "split-cifar100", "CIFAR-100", "169 MB"
    source = CIFAR100
    url, md5, unpacked = CIFAR100.url, CIFAR100.tgz_md5, (CIFAR100.base_folder,)
    classes = HUNDRED.split()
    columns: ClassVar[dict[str, str]] = {"label": "fine_label"}
