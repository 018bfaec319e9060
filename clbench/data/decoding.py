"""Chooses the decoder for an image file by its content.

Pillow reads photographs, but silently cuts or shifts values of more than 8 bits. Those files, and all TIFF
and JPEG 2000 files, go to GDAL.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from clbench.base.errors import UserError
from clbench.data import rasters
from clbench.data.bands import standardised
from clbench.data.blobs import Blob
from clbench.data.colours import Colours, Decoded, Raster, to_rgb
from clbench.data.rasters import MOST_PIXELS, MOST_SCENE_PIXELS

if TYPE_CHECKING:
    from tifffile import TiffPageSeries

TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
JPEG_2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
LOSSLESS = (1, 5, 8, 32773, 32946, 50000)
"""TIFF's codes for no compression, LZW, Deflate, PackBits, the older Deflate and Zstandard."""
SCENE_PIXELS = 2**22

Window = tuple[int, int, int, int]
"""Left, top, right and bottom."""


class Header(NamedTuple):
    width: int
    """After the image was turned upright, as is the height."""
    height: int
    plain: bool
    """Whether it has 8 bits and an ordinary encoding, so that all decoders agree on its values."""
    alpha: bool
    scene: tuple[int, bool] | None = None
    """If it is a large TIFF file that can be read in windows: its number of bands, and if they are bytes."""

    def has_windows(self, colours: Colours) -> bool:
        """Not if its values must tell which of them is white, or whether a band is a mask."""
        if not self.scene or colours.spectrum:
            return bool(self.scene)
        count, shallow = self.scene
        return (shallow or colours.white is not None) and (count in (1, 3) or bool(colours.bands))


def header(blob: Blob) -> Header:
    with _explained(blob), blob.open() as file:
        if series := _tiff(file, MOST_SCENE_PIXELS):
            page, (height, width) = (
                series.keyframe,
                (series.shape[axis] for axis in rasters.image_axes(series)),
            )
            orientation = page.tags.valueof("Orientation", 1)
            plain = (len(series), page.bitspersample, series.dtype.name, orientation) == (1, 8, "uint8", 1)
            plain &= page.photometric in (1, 2) and page.compression in LOSSLESS
            plain &= "colorinterp" not in str(page.tags.valueof("GDAL_METADATA"))
            found = Header(width, height, plain, page.samplesperpixel in (2, 4))
            on_disk = isinstance(blob.source, Path) and blob.member is None
            if on_disk and len(series) == orientation == 1 and width * height > SCENE_PIXELS:
                found = found._replace(scene=(page.samplesperpixel, series.dtype == np.uint8))
        elif (driver := _deep(file)) == "JP2OpenJPEG":
            with rasters.opened(file, driver) as source:
                return Header(source.width, source.height, False, False)
        else:
            image = Image.open(file)
            found = Header(
                *image.size, not driver and not image.mode.startswith(("I", "F")), image.has_transparency_data
            )
            orientation = 1 if image.width == image.height else _orientation(image)  # that decodes a PNG
        return (
            found._replace(width=found.height, height=found.width) if orientation in (5, 6, 7, 8) else found
        )


def decode(blob: Blob, colours: Colours, rotate: bool, window: Window | None = None) -> Decoded:
    raster = read(blob, rotate, window)
    if colours.spectrum:
        return Decoded(standardised(blob.name, raster.values, raster.nodata, colours.spectrum))
    return to_rgb(blob.name, raster, colours)


def read(blob: Blob, rotate: bool = True, window: Window | None = None, may_thin: bool = False) -> Raster:
    """The values as the file holds them. With `may_thin`, a large scene gives an even sample of them."""
    with _explained(blob):
        in_parts = window or (may_thin and header(blob).scene)
        raster = rasters.read_window(Path(str(blob.source)), window) if in_parts else _whole(blob, rotate)
    if (dtype := raster.values.dtype).kind not in "uif":
        raise UserError(f"The image {blob.name} holds {dtype.name} values. Save their magnitude instead.")
    return raster


def _whole(blob: Blob, rotate: bool) -> Raster:
    with blob.open() as file:
        if series := _tiff(file, MOST_PIXELS):
            orientation = series.keyframe.tags.valueof("Orientation", 1)
            raster = rasters.read_stack(series) if len(series) > 1 else rasters.read_with_gdal(file, "GTiff")
        elif driver := _deep(file):
            orientation = _orientation(Image.open(file)) if driver == "PNG" else 1
            raster = rasters.read_with_gdal(file, driver)
        else:
            image = Image.open(file)
            orientation, raster = _orientation(image), _photograph(image, file)
        return raster._replace(values=rasters.upright(raster.values, orientation if rotate else 1))


def _orientation(image: Image.Image) -> Any:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _photograph(image: Image.Image, file: IO[bytes]) -> Raster:
    pixels = _jpeg(file) if image.format in ("JPEG", "MPO") else None
    if pixels is not None and image.mode != "CMYK":
        return Raster(pixels)
    if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255
        return Raster(np.array(image)[..., None])
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return Raster(np.array(image if image.mode == mode else image.convert(mode)), alpha=mode == "RGBA")


def _jpeg(file: IO[bytes]) -> NDArray[np.uint8] | None:
    """None for an oddity that Pillow may cope with. Damage is refused: Pillow would decode it to nonsense."""
    file.seek(0)
    try:
        return simplejpeg.decode_jpeg(file.read(), strict=True)  # type: ignore[no-any-return]
    except ValueError as error:
        if re.search("premature end|bad Huffman|bad arithmetic|instead of RST", str(error), re.IGNORECASE):
            raise
        return None


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(128)
    file.seek(0)
    return start


def _tiff(file: IO[bytes], most_pixels: int) -> "TiffPageSeries | None":
    if not _start(file).startswith(TIFF):
        return None
    import tifffile

    series = tifffile.TiffFile(file).series[0]
    if series.sizes["width"] * series.sizes["height"] > most_pixels:
        raise Image.DecompressionBombError
    return series


def _deep(file: IO[bytes]) -> str | None:
    """GDAL's driver for a file that may have more than 8 bits."""
    start = _start(file)
    if start.startswith(JPEG_2000):
        return "JP2OpenJPEG"
    if start.startswith(b"\x89PNG") and start[24:25] == b"\x10":
        return "PNG"
    portable = re.match(rb"P[56]\s+\d+\s+\d+\s+(\d+)", re.sub(rb"#.*\n", b"", start))
    return "PNM" if portable and int(portable[1]) > 255 else None


@contextmanager
def _explained(blob: Blob) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except rasters.AmbiguousBands as error:
        raise UserError(
            f"The image {blob.name} is an array of {error} values, and nothing tells which axis holds its "
            "bands. Save it again with tifffile's planarconfig: 'contig' for bands last, or 'separate' for "
            "bands first."
        ) from error
    except Image.DecompressionBombError as error:
        raise UserError(
            f"The image {blob.name} has more than {MOST_PIXELS // 10**6} megapixels. Cut it into parts. A "
            "TIFF "
            f"file of up to {MOST_SCENE_PIXELS // 10**9} gigapixels can be cut with `tile`, if the scenario "
            "file names any bands and white value that it needs."
        ) from error
    except Exception as error:  # each codec has errors of its own
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "it is corrupt or no image" if unknown else error.__cause__ or error
        raise UserError(
            f"Cannot use the image {blob.name}: {cause}. Replace it with an intact copy."
        ) from error
