"""Which patches of each set are used. The paper's random subsets are unknown, so ours are fixed draws."""

import hashlib
from collections.abc import Iterable, Mapping

from clbench import Colours, Picture, tiles
from clbench_scenarios.rs.files import File
from clbench_scenarios.rs.sources import SOURCES

SIDE = 256
TREESATAI_SIDE = 304
RGB = Colours((0, 1, 2))

Patches = dict[str, Picture]
Files = Mapping[str, File]


def shuffled(names: Iterable[str]) -> list[str]:
    """One fixed random order, whatever the run's seed, the machine or the libraries."""
    return sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())


def divide(names: Iterable[str], counts: tuple[int, ...]) -> list[list[str]]:
    """Random groups of the given sizes, or in their proportions if there are too few names."""
    order = shuffled(names)
    scale = min(1, len(order) / sum(counts))
    sizes = [max(round(count * scale), len(order) >= len(counts)) for count in counts[1:]]
    groups, start = [], 0
    for size in (min(counts[0], len(order) - sum(sizes)), *sizes):
        groups.append(sorted(order[start : start + size]))
        start += size
    return groups


def _tiled(files: Files, keys: Iterable[str], most: int) -> Patches:
    keys = sorted(keys)
    squares = tiles([Picture(files[key].blob, colours=RGB) for key in keys], SIDE)
    patches = {f"{key}@{place}": p for key, of in zip(keys, squares, strict=True) for place, p in of}
    chosen = set(shuffled(patches)[:most])
    return {name: picture for name, picture in patches.items() if name in chosen}


def us3d(files: Files) -> tuple[Patches, Patches]:
    """A tile has many views of one place, so whole tiles are held out: the publisher's, else random ones."""
    counts = SOURCES["us3d"].counts
    tile = {key: file.match["tile"] for key, file in files.items()}
    held = {tile[key] for key, file in files.items() if "/jax_val" in file.match.string.lower()}
    if not held or held == set(tile.values()):
        order = shuffled(set(tile.values()))
        held = set(order[: max(round(len(order) * counts[1] / sum(counts)), len(order) > 1)])
    train, val = ([key for key in files if (tile[key] in held) == side] for side in (False, True))
    return _tiled(files, train, counts[0]), _tiled(files, val, counts[1])


def uavid(files: Files) -> tuple[Patches, Patches]:
    counts = SOURCES["uavid"].counts
    train, val = ([key for key in files if key.startswith(split)] for split in ("train/", "val/"))
    return _tiled(files, train, counts[0]), _tiled(files, val, counts[1])


def potsdam(files: Files) -> tuple[Patches, Patches]:
    """The paper's counts are exactly 30 and 2 whole tiles."""
    counts = SOURCES["potsdam"].counts
    train, val = divide(files, (30, 2))
    return _tiled(files, train, counts[0]), _tiled(files, val, counts[1])


def treesatai(files: Files) -> tuple[Patches, Patches]:
    """One patch of each file. Its bands are near infrared, green, blue and red."""
    box, frame = (0, 0, SIDE, SIDE), (TREESATAI_SIDE, TREESATAI_SIDE)
    train, val = (
        {f"{key}@0,0": Picture(files[key].blob, box, frame, Colours((3, 1, 2))) for key in keys}
        for keys in divide(files, SOURCES["treesatai"].counts)
    )
    return train, val


SELECTIONS = {"us3d": us3d, "uavid": uavid, "potsdam": potsdam, "treesatai": treesatai}
