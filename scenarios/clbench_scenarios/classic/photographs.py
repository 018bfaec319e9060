"""Split Tiny-ImageNet, EuroSAT, CUB-200 and ImageNet-R, whose publishers ship image files."""

import re
from pathlib import Path

from clbench import Blob, UserError
from clbench_scenarios.classic.copies import Listing, Published, files, listing
from clbench_scenarios.classic.split import TenTasks

IMAGE = r"[^/]+\.(?:jpe?g|png)$"


def _lookup(found: dict[str, Blob], name: str) -> dict[str, str] | None:
    """The first two columns of a text file of the publisher's, if that is there."""
    blob = next((blob for path, blob in found.items() if f"/{path}".endswith(f"/{name}")), None)
    lines = (line.split() for line in blob.read().decode().splitlines()) if blob else None
    return None if lines is None else {words[0]: words[1] for words in lines if len(words) > 1}


def _listed(table: dict[str, str], key: str, file: str) -> str:
    if key not in table:
        raise UserError(f"{file} does not list {key}. Download the data again.")
    return table[key]


class SplitTinyImageNet(Published):
    Config = TenTasks
    name, title, size, counts = "split-tiny-imagenet", "Tiny-ImageNet", "248 MB", (100_000, 10_000)
    url, md5 = "http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de"
    unpacked = ("tiny-imagenet-200",)
    licence = (
        "Tiny-ImageNet (Le and Yang, 2015) comes from ImageNet, whose terms allow non-commercial research."
    )

    def publishers(self, source: Path) -> Listing | None:
        """Its test images have no labels, so the validation images are scored."""
        if source.is_dir() and not (source / "val" / "images").is_dir():
            return None
        found = dict(files(source))
        labels, images = _lookup(found, "val_annotations.txt") or {}, []
        for path, blob in found.items():
            if match := re.search(rf"train/([^/]+)/(?:images/)?{IMAGE}", path, re.I):
                images.append((path, blob, match[1], "train"))
            elif match := re.search(rf"val/images/({IMAGE})", path, re.I):
                images.append((path, blob, _listed(labels, match[1], "val_annotations.txt"), "val"))
        return listing(images)


class SplitCub200(Published):
    Config = TenTasks
    name, title, size, counts = "split-cub200", "CUB-200-2011", "1.2 GB", (5_994, 5_794)
    url = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
    md5, unpacked, by_pixels = "97eceeb196236b17998738112f37df78", ("CUB_200_2011",), False
    licence = "CUB-200-2011 (Wah et al., 2011) is for non-commercial research and education."

    def _is_copy(self, entries: list[Path]) -> bool:
        return (self.root / "train_test_split.txt").exists() or super()._is_copy(entries)

    def publishers(self, source: Path) -> Listing | None:
        if source.is_dir() and not (source / "train_test_split.txt").exists():
            return None
        found = dict(files(source))
        numbers = {path: number for number, path in (_lookup(found, "images.txt") or {}).items()}
        is_training, images = _lookup(found, "train_test_split.txt") or {}, []
        for path, blob in found.items():
            if match := re.search(rf"(?:^|/)images/(([^/]+)/{IMAGE})", path, re.I):
                flag = _listed(is_training, _listed(numbers, match[1], "images.txt"), "train_test_split.txt")
                images.append((path, blob, match[2], "train" if flag == "1" else "test"))
        return listing(images)


class ByClass(Published):
    """An archive of one folder for each class, without a split. Unpacked, it is an ordinary copy."""

    def publishers(self, source: Path) -> Listing | None:
        if source.is_dir():
            return None
        matches = ((re.search(rf"([^/]+)/{IMAGE}", path, re.I), path, blob) for path, blob in files(source))
        return listing([(path, blob, match[1], "") for match, path, blob in matches if match])


class SplitEuroSat(ByClass):
    name, title, size, counts = "split-eurosat", "EuroSAT", "94 MB", (21_600, 5_400)
    url = (
        "https://huggingface.co/datasets/torchgeo/eurosat/resolve/"
        "c877bcd43f099cd0196738f714544e355477f3fd/EuroSAT.zip"
    )
    md5, unpacked = "c8fa014336c82ac7804f0398fcb19387", ("2750", "eurosat/2750", "EuroSAT_RGB")
    classes = (
        "AnnualCrop",
        "Forest",
        "HerbaceousVegetation",
        "Highway",
        "Industrial",
        "Pasture",
        "PermanentCrop",
        "Residential",
        "River",
        "SeaLake",
    )
    licence = "EuroSAT (Helber et al., 2019) has the MIT licence, and consists of Copernicus Sentinel data."


class SplitImageNetR(ByClass):
    Config = TenTasks
    name, title, size, counts = "split-imagenet-r", "ImageNet-R", "2.2 GB", (24_000, 6_000)
    url = "https://people.eecs.berkeley.edu/~hendrycks/imagenet-r.tar"
    md5, unpacked, by_pixels = "a61312130a589d0ca1a8fca1f2bd3337", ("imagenet-r",), False
    licence = "ImageNet-R is by Hendrycks et al. (2021). Its images belong to their makers."
