import io
import os

import numpy as np
import pytest
from PIL import Image

from clbench import Blob, Images, UserError, blobs
from support.tables import png


def encoded(image, kind="png", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return Blob("picture", content.getvalue())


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


def test_float_pixels_are_refused():
    with pytest.raises(UserError, match="picture: 32-bit pixels"):
        Images([encoded(Image.new("F", (4, 4), 0.5), "tiff")]).load()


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
    assert Images([Blob("", png(i, s)) for i, s in enumerate(sizes)], size).load().shape == (2, *shape, 3)


def test_files_are_hashed_again_only_after_a_change(tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "SETTLED_SECONDS", -1)
    file = tmp_path / "a.bin"
    file.write_bytes(b"one")
    first = blobs.digests([Blob.file(file)])
    with monkeypatch.context() as patch:
        patch.delattr(Blob, "read")
        assert blobs.digests([Blob.file(file)]) == first

    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # same size and date, as `cp -p` can leave it
        file.write_bytes(b"two")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert blobs.digests([Blob.file(file)]) != first
