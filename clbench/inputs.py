"""A scenario's samples as one array: a cheap identity first, the decoded rows on demand."""

import hashlib
import io
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from clbench.blobs import Blob, digests, in_parallel
from clbench.errors import UserError
from clbench.storage import cache_dir, cached, fingerprint, reading_cache

Box = tuple[float, float, float, float]

PREPARATION_VERSION = 1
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


class Images(Inputs):
    """One RGB image per blob, or one crop per (left, top, right, bottom) box, as squares of `size`.

    Without `size`, small images of one shape stay as they are. A blob that repeats is decoded once.
    `frames` holds the (width, height) that each file's boxes were drawn on, where that is known.
    """

    def __init__(
        self,
        blobs: Sequence[Blob],
        size: int | None = None,
        boxes: Sequence[Box] | None = None,
        frames: dict[Blob, tuple[int, int]] | None = None,
    ) -> None:
        self.blobs, self.size, self.boxes, self.frames = blobs, size, boxes, frames or {}
        self.rows: dict[Blob, list[int]] = defaultdict(list)
        for row, blob in enumerate(blobs):
            self.rows[blob].append(row)

    @cached_property
    def digests(self) -> list[str]:
        """The content hash of each row's file."""
        of = dict(zip(self.rows, digests(list(self.rows)), strict=True))
        return [of[blob] for blob in self.blobs]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(PREPARATION_VERSION, self.digests, self.boxes, self.size)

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
        start = time.perf_counter()
        width, height = shape = self._shape()
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(self.blobs), height, width, 3)}
        with target.open("wb") as file:  # not a memory map, which would crash on a full disk
            np.lib.format.write_array_header_1_0(file, header)
            origin = file.tell()
            for cuts in in_parallel("Decoding", lambda blob: self._cut(blob, shape), list(self.rows)):
                for row, pixels in cuts.items():
                    file.seek(origin + row * len(pixels))
                    file.write(pixels)
        self._path.with_suffix(".seconds").write_text(str(time.perf_counter() - start))

    def _shape(self) -> tuple[int, int]:
        if self.size:
            return self.size, self.size
        sizes = set()
        for blob in self.rows:
            with _opened(blob) as image:
                turned = image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
                sizes.add((image.height, image.width) if turned else image.size)
                if min(image.size) >= LARGEST_AUTOMATIC_SIDE and len(sizes) > 1:
                    break  # no further image can change the answer
        if len(sizes) == 1 and max(map(max, sizes)) <= LARGEST_AUTOMATIC_SIDE:
            return sizes.pop()
        side = min(LARGEST_AUTOMATIC_SIDE, max(map(min, sizes)))
        return side, side

    def _cut(self, blob: Blob, shape: tuple[int, int]) -> dict[int, bytes]:
        with _opened(blob) as image:
            if self.boxes is None:
                ImageOps.exif_transpose(image, in_place=True)
                return dict.fromkeys(self.rows[blob], ImageOps.fit(_rgb(image), shape).tobytes())
            if (frame := self.frames.get(blob, image.size)) != image.size:
                raise ValueError(
                    f"it has {image.width}x{image.height} pixels, its annotations {frame[0]}x{frame[1]}"
                )
            rgb = _rgb(image)
            return {row: rgb.crop(self.boxes[row]).resize(shape).tobytes() for row in self.rows[blob]}


@contextmanager
def _opened(blob: Blob) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(blob.read())) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is corrupt or no image" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(
            f"Cannot use the image {blob.name}: {cause}. Replace it with an intact copy."
        ) from error


def _rgb(image: Image.Image) -> Image.Image:
    """Pillow's `convert` clips deeper pixels at 255, which would turn most of them white."""
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no fixed range; save it with 8 or 16 bits")
    return image if image.mode == "RGB" else image.convert("RGB")
