"""The built-in data sets from their publishers' files, ImageFolders and Hugging Face shards."""

import hashlib
import io
import json
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from clbench.discovery.resolve import choose_scenario
from clbench_scenarios.classic import cifar, photographs
from support.tables import png

WNIDS = [f"n0144{i:04}" for i in range(10)]
BIRDS = [f"{i + 1:03}.Bird_{i}" for i in range(10)]


def rows(names, splits=("train", "train", "test")):
    """An image, a class and a split."""
    return [(png(100 * c + i), name, split) for c, name in enumerate(names) for i, split in enumerate(splits)]


def unpack(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def pack(file, files):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".zip":
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(file, "w:gz" if file.suffix == ".tgz" else "w") as archive:
            for name, content in files.items():
                (entry := tarfile.TarInfo(name)).size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return file.parent


def image_folder(folder, found):
    return unpack(
        folder,
        {
            f"{split}/{label}/{999 - i}.png".lstrip("/"): image
            for i, (image, label, split) in enumerate(found)
        },
    )


def shards(folder, found, names, label="label", **others):
    features = {
        "img": {"_type": "Image"},
        **{key: {"names": names, "_type": "ClassLabel"} for key in (label, *others)},
    }
    for split in {split for *_, split in found}:
        own = [row for row in found[::-1] if row[2] == split]
        columns = {
            "img": [{"bytes": image, "path": None} for image, *_ in own],
            label: [names.index(row[1]) for row in own],
        }
        table = pa.table(columns | {key: [value] * len(own) for key, value in others.items()})
        (folder / "data").mkdir(parents=True, exist_ok=True)
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(
            table.replace_schema_metadata(metadata),
            folder / "data" / f"{split or 'train'}-00000-of-00001.parquet",
        )
    return folder


def one_board(name, *folders):
    chosen = [choose_scenario(name, folder) for folder in folders]
    assert len({str(found.info(0).identity) for found in chosen}) == 1
    return chosen[0].stream(0)


def as_bmp(image):
    Image.open(io.BytesIO(image)).save(content := io.BytesIO(), "bmp")
    return content.getvalue()


def test_copies_of_cifar_share_a_board_whatever_their_order_format_and_spelling(tmp_path):
    names = list(cifar.SplitCifar100.classes)
    found = rows(names)
    found[2] = (found[0][0], "apple", "test")
    spelt = ["cra" if name == "crab" else name for name in names]
    stream = one_board(
        "split-cifar100",
        image_folder(tmp_path / "folder", found),
        image_folder(
            tmp_path / "numbers", [(as_bmp(image), names.index(name), split) for image, name, split in found]
        ),
        shards(
            tmp_path / "hub",
            [(image, spelt[names.index(n)], s) for image, n, s in found],
            spelt,
            "fine_label",
            coarse_label=0,
        ),
    )
    assert (stream.classes, len(stream.held_out["test"])) == (names, 100)
    assert "repeat a training image: 1. They are scored" in stream.notes[0]
    crabs = {
        stream.inputs.load()[row].tobytes() for row in np.flatnonzero(stream.labels == names.index("crab"))
    }
    assert crabs == {Image.open(io.BytesIO(image)).tobytes() for image, name, _ in found if name == "crab"}


def test_another_data_set_is_not_taken_for_cifar(refused, tmp_path):
    folder = image_folder(tmp_path / "pets", rows(["cat", "hamster"]))
    assert "hamster, which are not those of CIFAR-10" in refused(
        "data", "check", "split-cifar10", "--data", folder
    )


def test_tiny_imagenet_is_scored_on_its_validation_images(tmp_path):
    found, files, lines = rows(WNIDS, ("train", "train", "val")), {"test/images/test_0.JPEG": png(5000)}, []
    for i, (image, label, split) in enumerate(found):
        files[f"train/{label}/images/{i}.JPEG" if split == "train" else f"val/images/val_{i}.JPEG"] = image
        lines += [f"val_{i}.JPEG\t{label}\t0\t0\t9\t9"] * (split == "val")
    files = {
        f"tiny-imagenet-200/{name}": content
        for name, content in (files | {"val/val_annotations.txt": "\n".join(lines).encode()}).items()
    }
    stream = one_board(
        "split-tiny-imagenet",
        pack(tmp_path / "zip" / "tiny-imagenet-200.zip", files),
        unpack(tmp_path / "root", files),
        tmp_path / "root" / "tiny-imagenet-200",
        image_folder(tmp_path / "folder", found),
        shards(tmp_path / "hub", found, WNIDS),
    )
    assert stream.labels[stream.held_out["test"]].tolist() == list(range(10))


def test_cub_has_its_publishers_split(tmp_path):
    found = rows(BIRDS)
    files = {f"images/{label}/{i}.jpg": image for i, (image, label, _) in enumerate(found)}
    files["images.txt"] = "".join(
        f"{i + 1} {label}/{i}.jpg\n" for i, (_, label, _) in enumerate(found)
    ).encode()
    files["train_test_split.txt"] = "".join(
        f"{i + 1} {int(row[2] == 'train')}\n" for i, row in enumerate(found)
    ).encode()
    stream = one_board(
        "split-cub200",
        pack(
            tmp_path / "tgz" / "CUB_200_2011.tgz",
            {f"CUB_200_2011/{name}": content for name, content in files.items()},
        ),
        unpack(tmp_path / "renamed", files),
        image_folder(tmp_path / "folder", found),
    )
    assert (stream.classes, len(stream.held_out["test"])) == (BIRDS, 10)


@pytest.mark.parametrize(
    ("source", "top", "names"),
    [
        (photographs.SplitEuroSat, "2750", list(photographs.SplitEuroSat.classes)),
        (photographs.SplitImageNetR, "imagenet-r", WNIDS),
    ],
)
def test_data_without_a_split_is_fetched_and_gets_the_same_split_in_every_copy(
    source, top, names, loopback, cli, refused, monkeypatch, tmp_path
):
    found, archive = rows(names, [""] * 10), source.url.rpartition("/")[2]
    files = {f"{top}/{label}/{i}.jpg": image for i, (image, label, _) in enumerate(found)} | {
        f"{top}/README.txt": b""
    }
    loopback.files[archive] = (pack(tmp_path / "host" / archive, files) / archive).read_bytes()
    monkeypatch.setattr(source, "url", f"{loopback.url}/{archive}")
    monkeypatch.setattr(source, "md5", hashlib.md5(loopback.files[archive]).hexdigest())
    assert f"clbench data fetch {source.name}" in refused("data", "check", source.name)
    cli("data", "fetch", source.name, "--yes")
    stream = one_board(
        source.name, None, image_folder(tmp_path / "folder", found), shards(tmp_path / "hub", found, names)
    )
    assert np.bincount(stream.labels[stream.held_out["test"]]).tolist() == [2] * 10
    assert "holds out a fixed fifth" in stream.notes[0]
