"""Lists a folder of images as a table."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from PIL import Image

from clbench import UserError, is_litter, natural, some
from clbench_scenarios.table.columns import Columns
from clbench_scenarios.table.splits import SPLITS

UNREADABLE = re.compile(
    r"\.(hei[cf]|hif|avif|jxl|exr|hdr|dng|cr[23]|nef|arw|orf|raf|rw2|dcm|nii|nii\.gz|svg)$", re.I
)
"""Images that Pillow reads only with a plugin."""
COMPANIONS = re.compile(
    r"\.(txt|md|json|xml|ya?ml|toml|csv|db|ini|[a-z]{2}w|wld|prj|ovr|msk|xmp|aae)$|^(license|readme)$", re.I
)
"""Files that come with images, and that nobody would take for samples."""
NOT_IMAGES = ("BUFR", "GRIB", "HDF5", "MPEG", "WMF", "EPS")
"""Formats that Pillow recognises but cannot decode by itself."""

Parts = tuple[str, ...]


def walk(folder: Path, parts: Parts = (), above: frozenset[Path] = frozenset()) -> Iterator[Parts]:
    """The paths of all files and empty folders, in natural order. An empty folder's ends with an empty
    name."""
    if (real := folder.resolve()) in above:
        raise UserError(f"{folder} is a link to a folder above it. Remove the link.")
    with os.scandir(folder) as found:
        entries = sorted((e for e in found if not is_litter(e.name)), key=lambda entry: natural(entry.name))
    if not entries:
        yield (*parts, "")
    for entry in entries:
        if entry.is_dir():
            yield from walk(Path(entry.path), (*parts, entry.name), above | {real})
        elif entry.is_file():
            yield (*parts, entry.name)
        else:
            raise UserError(f"{entry.path} is a link to nothing. Restore what it points at, or remove it.")


def image_folder(path: Path, files: list[Parts], levels: tuple[str, ...]) -> Columns:
    """`levels` are the columns that the folders stand for. Further folders below them are read too."""
    known = {
        s
        for s, kind in Image.registered_extensions().items()
        if kind in Image.OPEN and kind not in NOT_IMAGES
    }
    images, others, empty = [], [], []
    for parts in files:
        suffix = os.path.splitext(parts[-1])[1].lower()  # noqa: PTH122  (a Path for each file is slow)
        if not parts[-1]:
            empty.append("/".join(parts))
        elif len(parts) > 1 and (suffix in known or (not suffix and _is_image(path.joinpath(*parts)))):
            images.append(parts)
        elif not COMPANIONS.search(parts[-1]):
            others.append("/".join(parts))
    if unreadable := list(filter(UNREADABLE.search, others)):
        raise UserError(
            f"{path} holds {len(unreadable):,} images in a format that clbench cannot read: "
            f"{some(unreadable, 3)}. "
            "Convert them to PNG, JPEG or TIFF, or move them out."
        )
    tops = {parts[0].lower() for parts in images}
    if (
        levels[0] == "task"
        and "label" in levels
        and tops <= set(SPLITS)
        and not all(p[1].lower() in SPLITS for p in images)
    ):
        levels = levels[1:]
    pattern = "/".join([*levels, "image"]).replace("label", "class")
    if not images:
        found = f" It holds {some(others, 3)}." if others else ""
        raise UserError(f"{path} holds no images.{found} Arrange them as {pattern}, or name a table file.")
    if misplaced := next((parts for parts in images if len(parts) <= len(levels)), None):
        raise UserError(f"{path.joinpath(*misplaced)} does not fit the layout {pattern}. Move or remove it.")
    notes = [f"Files that are not used as samples: {some(others, 3)}."] if others else []
    notes += [f"Folders that are empty: {some(empty, 3)}."] if empty else []
    table = {name: [parts[level] for parts in images] for level, name in enumerate(levels)}
    return Columns(path, pa.table(table | {"image": ["/".join(parts) for parts in images]}), notes=notes)


def _is_image(file: Path) -> bool:
    try:
        Image.open(file).close()
    except (OSError, Image.DecompressionBombError):
        return False
    return True
