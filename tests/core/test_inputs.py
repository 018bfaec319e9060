import io
import os

import numpy as np
import pytest
import tifffile
from PIL import Image

from clbench import Blob, Colours, Images, Picture, UserError, tiles
from clbench.data import blobs
from support.tables import png


def encoded(image, kind="png", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return Picture(Blob("picture", content.getvalue()))


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (4, 4), 90), "png", (90, 90, 90)),
        (Image.new("RGBA", (4, 4), (9, 80, 200, 255)), "png", (9, 80, 200)),
        (Image.new("RGB", (4, 4), (51, 102, 204)).convert("P"), "png", (51, 102, 204)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "tiff", (0, 255, 255)),
        (Image.new("I;16", (4, 4), 0x4000), "png", (64, 64, 64)),
    ],
)
def test_every_mode_keeps_its_colour(image, kind, colour):
    assert (Images([encoded(image, kind)]).load() == colour).all()


def tiff(values, colours=Colours(), **options):  # noqa: B008
    content = io.BytesIO()
    tifffile.imwrite(content, values, photometric="minisblack", **{"planarconfig": "contig"} | options)
    return Picture(Blob("picture", content.getvalue()), colours=colours)


def filled(*bands, dtype=np.uint8):
    return np.full((5, 6, len(bands)), bands, dtype)


@pytest.mark.parametrize(
    ("picture", "colour"),
    [
        (tiff(filled(1, 2, 3, 4, 5), Colours((3, 1, 2))), (4, 2, 3)),
        (tiff(filled(1, 2, 3).transpose(2, 0, 1), planarconfig="separate"), (1, 2, 3)),
        (tiff(filled(1, 2, 3).transpose(2, 0, 1), planarconfig=None), (1, 2, 3)),
        (tiff(filled(2047, 1024, 4000, dtype=np.uint16), Colours(white=2047)), (255, 128, 255)),
        (tiff(filled(0.2, np.nan, 1, dtype=np.float32), Colours(white=1)), (51, 0, 255)),
        (tiff(filled(5, 90, 255, dtype=np.float32), compression="lzw"), (5, 90, 255)),
    ],
)
def test_bands_and_ranges(picture, colour):
    pixels = Images([picture]).load()
    assert pixels.shape == (1, 5, 6, 3)
    assert (pixels == colour).all()


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (tiff(np.arange(120, dtype=np.uint8).reshape(5, 6, 4)), "4 bands.*bands = "),
        (tiff(filled(1, 2, 3), Colours((1, 2, 3))), "no band 3"),
        (tiff(filled(2047, 9, 9, dtype=np.uint16)), "uint16 values from 9 to 2047.*white = "),
        (tiff(filled(0.5, 0.5, 0.5, dtype=np.float32)), "float32 values.*white = "),
        (Picture(Blob("picture", tiff(filled(1, 2, 3)).blob.source[:-40])), "Replace it"),
    ],
)
def test_colours_that_are_in_doubt_are_refused(picture, message):
    with pytest.raises(UserError, match=f"picture.*{message}"):
        Images([picture]).load()


@pytest.mark.parametrize(
    ("name", "bands", "colour"),
    [
        ("Abies_alba_1_1005_WEFL_NLF.tif", (3, 1, 2), (76.0, 86.1, 82.3)),
        ("bishop_2020_0.tif", (0, 1, 2), (73.8, 84.0, 74.5)),
        ("MLBS_1.tif", None, (142.7, 149.4, 86.2)),
        ("OAM-6774-293572-19.tif", None, None),
        ("sparseresidential45.tif", None, None),
        ("harbor10.tif", None, None),
    ],
)
def test_publishers_files_keep_their_colours(name, bands, colour, real_data):
    file = real_data / "formats" / name
    picture = Picture(Blob.file(file))
    if bands:
        with pytest.raises(UserError, match="4 bands"):
            Images([picture]).load()
    found = Images([picture._replace(colours=Colours(bands))]).load().mean((0, 1, 2))
    assert found == pytest.approx(colour or np.mean(Image.open(file), (0, 1)), abs=0.6)


def test_tiles_do_not_overlap_and_drop_remainders():
    scene = png(0, (11, 9))
    ((places, pictures),) = (zip(*of, strict=True) for of in tiles([Picture(Blob("", scene))], 4))
    assert places == ("0,0", "4,0", "0,4", "4,4")
    assert np.array_equal(Images(pictures).load()[1], np.asarray(Image.open(io.BytesIO(scene)))[:4, 4:8])


def test_exif_rotation_is_applied():
    upright = Image.open(io.BytesIO(png(0, (6, 4))))
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = encoded(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert np.array_equal(Images([turned]).load()[0], upright)


@pytest.mark.parametrize(
    ("sizes", "size", "shape"),
    [
        ([(6, 4), (6, 4)], None, (4, 6)),
        ([(6, 4), (9, 20)], None, (9, 9)),
        ([(400, 300), (400, 300)], None, (256, 256)),
        ([(6, 4), (6, 4)], 5, (5, 5)),
    ],
)
def test_the_size_of_prepared_images(sizes, size, shape):
    assert Images([Picture(Blob("", png(i, s))) for i, s in enumerate(sizes)], size).load().shape == (
        2,
        *shape,
        3,
    )


def test_files_are_hashed_again_only_after_a_change(tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "SETTLED_SECONDS", -1)
    file = tmp_path / "a.bin"
    file.write_bytes(b"one")
    first = blobs.digests([Blob.file(file)])
    with monkeypatch.context() as patch:
        patch.delattr(Blob, "open")
        assert blobs.digests([Blob.file(file)]) == first

    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # same size and date, as `cp -p` can leave it
        file.write_bytes(b"two")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert blobs.digests([Blob.file(file)]) != first


def photograph(**options):
    coarse = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    image = Image.fromarray(coarse).resize((200, 160), Image.Resampling.BICUBIC)
    return encoded(image.convert(options.pop("mode", "RGB")), "jpeg", **options)


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0}, {"mode": "L"}, {"mode": "CMYK"}]
)
@pytest.mark.parametrize("side", [20, 64, 150])
def test_a_crop_of_a_jpeg_is_pillows_to_two_levels(options, side):
    picture = photograph(**options)._replace(box=(9, 7, 9 + side, 7 + side))
    expected = Image.open(io.BytesIO(picture.blob.source)).convert("RGB").crop(picture.box).resize((64, 64))
    assert np.abs(Images([picture], 64).load()[0] - np.asarray(expected, int)).max() <= 2


def test_a_jpeg_that_is_damaged_in_the_middle_is_refused():
    content = photograph().blob.source
    damaged = content[:2000] + content[3000:]
    Image.open(io.BytesIO(damaged)).load()  # Pillow notices nothing
    with pytest.raises(UserError, match="intact copy"):
        Images([Picture(Blob("picture", damaged))]).load()


def test_stray_bytes_in_a_jpeg_do_no_harm():
    clean = photograph()
    padded = clean.blob.source.replace(b"\xff\xda", b"\0\0\xff\xda", 1)
    assert (Images([Picture(Blob("picture", padded))]).load() == Images([clean]).load()).all()


def test_a_box_outside_its_image_is_refused():
    with pytest.raises(UserError, match="does not lie in"):
        Images([photograph()._replace(box=(-5, 0, 20, 25))], 8).load()
