"""A scenario's samples as one array: a cheap identity first, the decoded rows on demand."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clbench.base.errors import UserError
from clbench.base.files import cache_dir, cached, fingerprint, reading_cache
from clbench.data.blobs import Blob, digests, in_parallel, survey
from clbench.data.decoding import Colours, decode, image_size

Box = tuple[float, float, float, float]

PREPARATION_VERSION = 2
LARGEST_AUTOMATIC_SIDE = 256


class Inputs(ABC):
    are_images = True
    """Images are uint8 (rows, height, width, channels); features are float32 (rows, features)."""

    @cached_property
    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the content, which does not depend on where the files lie."""

    @abstractmethod
    def load(self) -> NDArray[Any]: ...

    def preparation_seconds(self) -> float:
        """What the first `load` cost, if it left the array in the cache."""
        return 0.0


class Array(Inputs):
    """Images or features that are already in memory."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.are_images = values.ndim == 4 and values.dtype == np.uint8
        if not self.are_images and values.ndim != 2:
            raise ValueError(
                "Give uint8 images (rows, height, width, channels) or features (rows, features)."
            )
        self.values = np.require(values, np.uint8 if self.are_images else np.float32, ["C", "W"])

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.values.shape, hashlib.sha256(self.values.data).hexdigest())

    def load(self) -> NDArray[Any]:
        return self.values


class Picture(NamedTuple):
    blob: Blob
    box: Box | None = None
    """Left, top, right and bottom of the part to cut out."""
    frame: tuple[int, int] | None = None
    """The width and height that the file must have, where the box comes from an annotation."""
    colours: Colours = Colours()


def tiles(scenes: Sequence[Picture], side: int) -> list[list[tuple[str, Picture]]]:
    """Each scene's non-overlapping squares, row by row, with their `left,top`. Remainders are dropped."""
    sizes = survey("Measuring", image_size, [scene.blob for scene in scenes])
    return [
        [
            (f"{left},{top}", scene._replace(box=(left, top, left + side, top + side)))
            for top in range(0, height - side + 1, side)
            for left in range(0, width - side + 1, side)
        ]
        for scene, (width, height) in zip(scenes, sizes, strict=True)
    ]


class Images(Inputs):
    """RGB squares of `size`. Without it, small pictures of one shape stay as they are.

    A file is decoded once, however many pictures are cut from it.
    """

    def __init__(self, pictures: Sequence[Picture], size: int | None = None) -> None:
        self.pictures, self.size = pictures, size
        self.rows: dict[tuple[Blob, Colours], list[int]] = defaultdict(list)
        for row, picture in enumerate(pictures):
            self.rows[picture.blob, picture.colours].append(row)

    @cached_property
    def identities(self) -> list[tuple[str, Box | None, Colours]]:
        """Equal for rows that are the same part of the same file content."""
        blobs = [blob for blob, _ in self.rows]
        digest = dict(zip(blobs, digests(blobs), strict=True))
        return [(digest[picture.blob], picture.box, picture.colours) for picture in self.pictures]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(PREPARATION_VERSION, self.identities, self.size)

    @property
    def _path(self) -> Path:
        return cache_dir() / "images" / f"{self.fingerprint}.npy"

    def load(self) -> NDArray[Any]:
        cached(self._path, self._prepare)
        with reading_cache(self._path):
            return np.asarray(np.load(self._path, mmap_mode="c"))

    def preparation_seconds(self) -> float:
        with reading_cache(self._path):
            return float(self._path.with_suffix(".seconds").read_text())

    def _prepare(self, target: Path) -> None:
        import torch  # noqa: F401  (for `_fit`; importing is no preparation time)

        start = time.perf_counter()
        width, height = shape = self._shape()
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(self.pictures), height, width, 3)}
        with target.open("wb") as file:  # not a memory map, which would crash on a full disk
            np.lib.format.write_array_header_1_0(file, header)
            origin = file.tell()
            for cuts in in_parallel(
                "Decoding", lambda rows: self._cut(rows, shape), list(self.rows.values())
            ):
                for row, pixels in cuts.items():
                    file.seek(origin + row * len(pixels))
                    file.write(pixels)
        self._path.with_suffix(".seconds").write_text(str(time.perf_counter() - start))

    def _shape(self) -> tuple[int, int]:
        if self.size:
            return self.size, self.size
        whole = list(dict.fromkeys(picture.blob for picture in self.pictures if picture.box is None))
        sizes = {(width, height) for width, height in survey("Measuring", image_size, whole)}
        sizes |= {(round(b[2] - b[0]), round(b[3] - b[1])) for picture in self.pictures if (b := picture.box)}
        if len(sizes) == 1 and max(map(max, sizes)) <= LARGEST_AUTOMATIC_SIDE:
            return sizes.pop()
        side = min(LARGEST_AUTOMATIC_SIDE, max(map(min, sizes)))
        return side, side

    def _cut(self, rows: list[int], shape: tuple[int, int]) -> dict[int, bytes]:
        blob, _, frame, colours = self.pictures[rows[0]]
        image = decode(blob, colours, rotate=frame is None)  # annotations refer to the stored pixels
        height, width, _ = image.shape
        if frame and frame != (width, height):
            raise UserError(
                f"The image {blob.name} has {width}x{height} pixels instead of "
                f"{frame[0]}x{frame[1]}. Replace it with the original."
            )
        cuts = {}
        for row in rows:
            left, top, right, bottom = map(round, self.pictures[row].box or (0, 0, width, height))
            if not (0 <= left < right <= width and 0 <= top < bottom <= height):
                raise UserError(f"The box {self.pictures[row].box} does not lie in {blob.name}. Correct it.")
            cuts[row] = _fit(image[top:bottom, left:right], *shape).tobytes()
        return cuts


def _fit(image: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """The middle, in this shape. torch's bicubic filter is Pillow's, at three times the speed."""
    import torch

    scale = min(image.shape[0] / height, image.shape[1] / width)
    tall, wide = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (image.shape[0] - tall) // 2, (image.shape[1] - wide) // 2
    image = image[top : top + tall, left : left + wide]
    if (tall, wide) == (height, width):
        return image
    x = torch.from_numpy(np.ascontiguousarray(image))[None].permute(0, 3, 1, 2)
    x = torch.nn.functional.interpolate(x, (height, width), mode="bicubic", antialias=True)
    return x[0].permute(1, 2, 0).numpy()
