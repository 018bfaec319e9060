"""Files as GDAL, tifffile, OpenCV and drawing programs write them give the right pixels, or a refusal."""

import io

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps

from clbench import Blob, Colours, Images, Picture, UserError

ROWS, COLUMNS = np.mgrid[:48, :64]
PATTERN = np.stack([0.5 + 0.4 * np.sin(COLUMNS / 9 + b) * np.cos(ROWS / 11 - b) for b in range(3)], -1)
"""Smooth, from 0.1 to 0.9, and different in each band."""
BYTES = (255 * PATTERN).round().astype(np.uint8)
DEEP = (3000 * PATTERN).round().astype(np.uint16)
LOSSLESS_JP2 = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": "YES"}


def pixels(content, **colours):
    return Images([Picture(Blob("picture", content), colours=Colours(**colours))]).load()[0].astype(int)


def gdal(values, driver="GTiff", kinds=None, **options):
    height, width, count = values.shape
    with rasterio.MemoryFile() as memory:
        with memory.open(
            driver=driver, width=width, height=height, count=count, dtype=values.dtype, **options
        ) as file:
            file.write(np.moveaxis(values, 2, 0))
            if kinds:
                file.colorinterp = [rasterio.enums.ColorInterp[kind] for kind in kinds]
        return memory.read()


def tiff(values, **options):
    tifffile.imwrite(content := io.BytesIO(), values, **options)
    return content.getvalue()


def pillow(image, kind="png", **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"compress": "jpeg", "interleave": "band"}, 2),
        ({"compress": "jpeg", "photometric": "MINISBLACK"}, 2),
        ({"compress": "jpeg", "photometric": "YCBCR", "tiled": True}, 4),
        ({"compress": "webp", "webp_lossless": True}, 0),
        ({"compress": "lerc_zstd"}, 0),
        ({"compress": "deflate", "predictor": 2, "bigtiff": "YES", "endianness": "BIG"}, 0),
        (LOSSLESS_JP2, 0),
    ],
    ids=str,
)
def test_gdals_encodings_of_8_bit_images(options, loss):
    assert np.abs(pixels(gdal(BYTES, **options)) - BYTES).mean() <= loss


@pytest.mark.parametrize(
    "content",
    [
        imagecodecs.png_encode(DEEP),
        imagecodecs.png_encode(np.dstack([DEEP, np.full((48, 64), 65535, np.uint16)])),
        b"P6\n# a remark\n64 48\n65535\n" + DEEP.astype(">u2").tobytes(),
        gdal(DEEP, nbits=12),
        gdal(DEEP.astype(np.int16), interleave="band"),
        gdal(DEEP.astype(np.float32), compress="zstd", predictor=3),
        gdal(DEEP, **LOSSLESS_JP2),
        gdal(DEEP, nbits=15, **LOSSLESS_JP2),
        imagecodecs.jpeg2k_encode(DEEP, codecformat="j2k", bitspersample=12),
        tiff(DEEP),
        tiff(np.moveaxis(DEEP, 2, 0), photometric="minisblack"),
    ],
    ids=range(11),
)
def test_deep_values_are_the_same_in_every_format_and_need_their_range(content):
    assert np.abs(pixels(content, white=3000) - BYTES).max() <= 1
    with pytest.raises(UserError, match="nothing tells which value is white"):
        pixels(content)


def test_a_grey_jpeg_2000_of_15_bits_is_not_shifted():
    assert (
        np.abs(pixels(gdal(DEEP[..., :1], nbits=15, **LOSSLESS_JP2), white=3000) - BYTES[..., :1]).max() <= 1
    )


def test_a_16_bit_photograph_needs_no_range_but_hot_pixels_do_not_make_one():
    assert np.abs(pixels(imagecodecs.png_encode((65535 * PATTERN).astype(np.uint16))) - BYTES).max() <= 1
    hot = DEEP.copy()
    hot[0, 0], hot[-9:] = 30_000, 65535
    with pytest.raises(UserError, match="which value is white"):
        pixels(tiff(hot))


def test_decibels_need_a_black_level():
    content = gdal((30 * PATTERN - 30).astype(np.float32))
    assert np.abs(pixels(content, black=-30, white=0) - BYTES).max() <= 1
    with pytest.raises(UserError, match=r"black = -30 and white = 0"):
        pixels(content)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("uint16", 65535), ("uint16", 60_000), ("int16", 32767), ("float32", 1e30), ("float32", np.nan)],
)
def test_missing_values_are_black_and_have_no_say_in_the_range(dtype, nodata):
    values = DEEP.astype(dtype)
    values[:20] = nodata
    found = pixels(content := gdal(values, nodata=nodata), white=3000)
    assert (found[:20] == 0).all()
    assert np.abs(found[20:] - BYTES[20:]).max() <= 1
    with pytest.raises(UserError, match=r"values from 30\d to 2[67]\d\d,"):
        pixels(content)


def test_one_range_is_not_applied_to_8_bit_files():
    assert (pixels(pillow(Image.fromarray(BYTES)), white=2047) == BYTES).all()


@pytest.mark.parametrize(
    ("height", "width", "count"), [(64, 64, 13), (48, 64, 13), (8, 8, 13), (48, 48, 200), (48, 64, 2)]
)
@pytest.mark.parametrize("first", [False, True])
def test_an_array_of_bands_saved_as_it_is(height, width, count, first):
    values = np.random.default_rng(0).integers(0, 256, (height, width, count), np.uint8)
    content = tiff(np.moveaxis(values, 2, 0) if first else values)
    assert np.array_equal(pixels(content, bands=(1, 0, count - 1)), values[..., [1, 0, -1]])


def test_an_array_whose_bands_could_be_either_axis_is_refused():
    with pytest.raises(UserError, match="40x50x60 values, and nothing tells which axis"):
        pixels(tiff(np.zeros((40, 50, 60), np.uint8)), bands=(0, 1, 2))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_pillows_at_any_depth(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photograph = pillow(Image.fromarray(BYTES), exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(photograph))))
    assert np.array_equal(pixels(photograph), expected)
    deep = tiff(BYTES.astype(np.uint16) * 257, extratags=[(0x0112, "H", 1, orientation)])
    assert np.array_equal(pixels(deep), expected)


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK"])
def test_pillows_tiff_modes_keep_their_colours(mode):
    image = Image.fromarray(BYTES).convert(mode)
    assert np.abs(pixels(pillow(image, "tiff")) - np.asarray(image.convert("RGB"))).max() <= 1


def test_bands_that_are_tagged_as_blue_green_and_red():
    content = gdal(BYTES[..., ::-1], kinds=["blue", "green", "red"], photometric="MINISBLACK")
    assert (pixels(content) == BYTES).all()
    assert not Images([Picture(Blob("picture", content))]).plain


@pytest.mark.parametrize("shape", [(48, 64), (48, 64, 1), (1, 48, 64)])
def test_one_band_with_a_spare_axis(shape):
    assert (pixels(tiff(BYTES[..., 0].reshape(shape))) == BYTES[..., :1]).all()


def test_grey_that_counts_from_white_or_has_few_bits():
    grey = BYTES[..., :1]
    assert np.abs(pixels(tiff(255 - grey[..., 0], photometric="miniswhite")) - grey).max() <= 1
    assert (pixels(gdal(grey // 16, nbits=4)) == grey // 16 * 17).all()


def strokes(colour):
    values = np.zeros((16, 16, 4), np.uint8)
    values[6:10] = (colour, colour, colour, 255)
    values[10] = (colour, colour, colour, 51)
    return Image.fromarray(values)


@pytest.mark.parametrize(
    "save",
    [
        pillow,
        lambda image: pillow(image.convert("LA")),
        lambda image: pillow(image.quantize()),
        lambda image: pillow(image, "webp", lossless=True),
        lambda image: pillow(image, "tiff"),
        lambda image: imagecodecs.png_encode(np.asarray(image).astype(np.uint16) * 257),
    ],
)
@pytest.mark.parametrize(("colour", "expected"), [(0, [255, 0, 204]), (255, [0, 255, 51])])
def test_strokes_on_a_transparent_background_stay_visible(save, colour, expected):
    assert pixels(save(strokes(colour)))[[0, 7, 10], 3, 1].tolist() == expected


def test_infrared_in_a_pngs_alpha_is_not_taken_for_transparency():
    content = pillow(Image.fromarray(np.dstack([BYTES, BYTES[..., 0]])))
    with pytest.raises(UserError, match="4 bands"):
        pixels(content)
    assert (pixels(content, bands=(0, 1, 2)) == BYTES).all()


def test_a_damaged_raster_or_one_that_points_at_other_files_is_refused(tmp_path):
    (tmp_path / "other.tif").write_bytes(gdal(BYTES))
    source = f"<SimpleSource><SourceFilename>{tmp_path}/other.tif</SourceFilename></SimpleSource>"
    virtual = (
        f'<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand>{source}</VRTRasterBand></VRTDataset>'
    )
    cut = [
        content[: len(content) * 2 // 3]
        for content in (gdal(BYTES), gdal(DEEP, **LOSSLESS_JP2), imagecodecs.png_encode(DEEP))
    ]
    for content in (virtual.encode(), *cut):
        with pytest.raises(UserError, match="intact copy"):
            pixels(content, white=3000)


def load(*contents, **colours):
    return Images(
        [Picture(Blob(f"{i}.tif", c), colours=Colours(**colours)) for i, c in enumerate(contents)]
    ).load()


@pytest.mark.parametrize(
    ("values", "colours", "message"),
    [
        (BYTES // 100, {}, "all decode to nearly one value"),
        (DEEP // 2, {"white": 65535}, "uint16 images such as 0.tif decode to nearly one value"),
        (DEEP, {"white": 500}, "mostly outside the range"),
        ((30 * PATTERN - 30).astype(np.float32), {"white": 1}, "values run from -26.9"),
    ],
)
def test_a_set_that_decodes_to_nearly_one_value_is_refused(values, colours, message, tmp_path):
    with pytest.raises(UserError, match=message):
        load(tiff(values, photometric="rgb"), tiff(values[::-1], photometric="rgb"), **colours)
    assert not list(tmp_path.rglob("*.npy"))


def test_one_blank_image_among_others_does_no_harm():
    assert load(tiff(DEEP), tiff(0 * DEEP), white=3000).max((1, 2, 3)).tolist() == [230, 0]
