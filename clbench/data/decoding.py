"""From an image file to 8-bit RGB, refusing files whose colours could be read in more than one way."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import simplejpeg
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from clbench.base.errors import UserError
from clbench.data.blobs import Blob

MOST_PIXELS = 170_000_000
"""Just under Pillow's own limit. A Potsdam tile has 36 million."""

logging.getLogger("tifffile").setLevel(logging.ERROR)  # it warns of harmless tags in every GeoTIFF


class Colours(NamedTuple):
    """How to read a multi-band or high-precision image."""

    bands: tuple[int, int, int] | None = None
    """The red, green and blue band, from 0."""
    white: float | None = None
    """The value that becomes 255."""


def image_size(blob: Blob) -> tuple[int, int]:
    """Width and height after EXIF rotation, from the header alone."""
    with _explained(blob), blob.open() as file:
        if (raster := _raster(file)) is not None:
            return raster.sizes["width"], raster.sizes["height"]
        image = Image.open(file)
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def decode(blob: Blob, colours: Colours, rotate: bool) -> NDArray[np.uint8]:
    """(height, width, 3)."""
    with _explained(blob), blob.open() as file:
        if (raster := _raster(file)) is not None:
            height, width = (raster.axes.index(axis) for axis in "YX")
            values = np.moveaxis(raster.asarray(maxworkers=1), (height, width), (0, 1))
            return _rgb(blob, values.reshape(*values.shape[:2], -1), colours)
        image: Image.Image = Image.open(file)
        upright = not rotate or image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        pixels = _jpeg(file) if image.format == "JPEG" else None
        if pixels is not None and upright and image.mode != "CMYK" and colours == Colours():
            return pixels
        image.load()
        if rotate:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255
            return _rgb(blob, np.asarray(image)[..., None], colours)
        if colours == Colours():
            return np.array(image if image.mode == "RGB" else image.convert("RGB"))
        values = np.asarray(image.convert("RGBA" if image.mode == "RGBA" else "RGB"))
        return _rgb(blob, values, Colours(colours.bands or (0, 1, 2), colours.white))


def _jpeg(file: IO[bytes]) -> NDArray[np.uint8] | None:
    """None for an oddity that Pillow may cope with. Damage is refused: Pillow would decode it to nonsense."""
    file.seek(0)
    try:
        return simplejpeg.decode_jpeg(file.read(), strict=True)  # type: ignore[no-any-return]
    except ValueError as error:
        if re.search("premature end|bad Huffman|bad arithmetic|instead of RST", str(error), re.IGNORECASE):
            raise
        return None


def _raster(file: IO[bytes]) -> tifffile.TiffPageSeries | None:
    """A TIFF of plain bands. Pillow opens few of them, and takes a fourth band for transparency."""
    try:
        series = tifffile.TiffFile(file).series[0]
    except tifffile.TiffFileError:
        return None
    if series.sizes["width"] * series.sizes["height"] > MOST_PIXELS:
        raise Image.DecompressionBombError
    page, plain = series.keyframe, (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.MINISBLACK)
    upright = page.tags.valueof("Orientation", 1) == 1
    return series if page.photometric in plain and page.bitspersample >= 8 and upright else None


def _rgb(blob: Blob, values: NDArray[Any], colours: Colours) -> NDArray[np.uint8]:
    count = values.shape[2]
    if colours.bands is None:
        alpha = values[..., -1]
        masked = count in (2, 4) and ((alpha == 0) | (alpha == alpha.max())).all()
        if count - masked not in (1, 3):
            raise UserError(
                f"The image {blob.name} has {count} bands, and nothing tells which are red, green and blue. "
                "Name them in the scenario file, counting from 0: for example bands = [0, 1, 2]."
            )
    bands = colours.bands or ((0, 1, 2) if count >= 3 else (0, 0, 0))
    if max(bands) >= count:
        raise UserError(
            f"The image {blob.name} has {count} bands, so no band {max(bands)}. Count them from 0."
        )
    values = values[..., list(bands)]
    if (white := colours.white or _white(blob, values)) != 255 or values.dtype != np.uint8:
        values = np.nan_to_num(values * np.float32(255 / white)).clip(0, 255).round().astype(np.uint8)
    return values


def _white(blob: Blob, values: NDArray[Any]) -> float:
    """Only where the file leaves no doubt: sensors put 11 or 12 bits into 16, and floats have any range."""
    if values.dtype == np.uint8:
        return 255
    low, high = values.min(), values.max()
    if values.dtype.kind == "u" and values.itemsize == 2:
        if high >= 2**14 or high == 0:
            return 65535
    elif low >= 0 and high <= 255 and high != 1 and (values == values.round()).all():
        return 255
    raise UserError(
        f"The image {blob.name} holds {values.dtype.name} values from {low:g} to {high:g}, and nothing tells "
        "which value is white. Name it in the scenario file: for example white = 2047."
    )


@contextmanager
def _explained(blob: Blob) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise UserError(
            f"The image {blob.name} has more than {MOST_PIXELS // 10**6} megapixels. Cut it into parts."
        ) from error
    except Exception as error:  # each codec has errors of its own
        cause = "it is corrupt or no image" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(
            f"Cannot use the image {blob.name}: {cause}. Replace it with an intact copy."
        ) from error
