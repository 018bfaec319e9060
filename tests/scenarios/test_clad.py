import csv
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from clbench.data import images
from clbench.discovery.resolve import choose_scenario
from clbench_scenarios.clad.protocol import crop_box
from support import soda

RUN = "run", "--scenario", "clad", "--strategy", "aef-ocl", "--set", "backbone=none", "--set", "buffer=32"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my data"


@pytest.fixture
def labeled(root):
    return soda.write_soda(root)


def stream(data, **settings):
    return choose_scenario("clad", data, settings=settings).scenario.stream()


def test_real_frames_give_what_the_official_loader_gives(real_data, cli):
    folder = real_data / "soda-layout"
    expected = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    found = list(csv.DictReader(cli("data", "samples", "clad", "--data", folder).out.splitlines()))
    assert found == [{key: row[key] for key in ("split", "task", "id", "label")} for row in expected]

    images = stream(folder).inputs
    assert [picture.box for picture in images.pictures] == [
        tuple(int(r[side]) for side in ("left", "top", "right", "bottom")) for r in expected
    ]
    colours = [[float(row[f"mean_{band}"]) for band in "rgb"] for row in expected]
    assert np.abs(images.load().mean((1, 2)) - colours).max() < 0.02  # of 255


@pytest.mark.parametrize(
    ("bbox", "box"),
    [
        ((100, 200, 41, 30), (95, 190, 145, 240)),
        ((-8, 2, 40, 40), (0, 0, 50, 50)),
        ((1890, 1050, 40, 40), (1869, 1029, 1919, 1079)),
        ((0, 500, 1900, 100), (411, 1, 1489, 1079)),
    ],
)
def test_crop_boxes(bbox, box):
    assert crop_box(*bbox) == box


def test_order_is_by_repaired_time_then_by_names_as_text(root, labeled):
    def one_task(coco):
        stamps = [
            ("150001", "1_1"),
            (" 145960", "9_1"),
            ("150000", "10_2"),
            ("150000 ", "10_10"),
            ("10:00", "5_5"),
        ]
        for image, (time, name) in zip(coco["images"], stamps, strict=False):
            image.update(date="20191111 ", period="Daytime", time=time, file_name_old=f"d7/video{name}.jpg")
        coco["annotations"][0]["occluded"] = 0
        coco["annotations"][2]["area"] = 1023

    soda.edit(labeled, "val", one_task)
    found = stream(root)
    assert [found.ids[row] for row in found.tasks["20191111 Daytime"]] == [
        f"val:{number}" for number in (9, 10, 7, 8, 5, 6, 4, 2)
    ]
    assert list(found.tasks) == ["20191111 Daytime", "20191121 Night"]
    assert (
        "20191111 Night: 0 0 0 0 0 0 instead of 0 0 721 400 33 0, so this task is left out" in found.notes[0]
    )


def test_the_evaluation_sets(root, labeled, refused):
    def scored(**settings):
        found = stream(root, **settings)
        return {split: [found.ids[row] for row in rows] for split, rows in found.held_out.items()}

    assert scored() == {"val": ["val:13", "val:14", "train:2"]}
    assert scored(evaluation="all-train") == {"val": ["val:13", "val:14", "train:1", "train:2"]}
    shutil.copytree(labeled / "train", labeled / "test")
    shutil.copy(
        labeled / "annotations" / "instance_train.json", labeled / "annotations" / "instance_test.json"
    )
    assert list(scored()) == ["val"]
    assert scored(evaluation="test") == {"test": ["test:1", "test:2"]}
    soda.edit(labeled, "test", lambda coco: coco.pop("annotations"))
    assert "not public" in refused(*RUN, "--data", root, "--scenario-set", "evaluation=test")


def test_every_way_to_name_or_keep_the_data_gives_one_stream(root, labeled, tmp_path):
    expected = stream(root)
    places = [labeled.parent, labeled, labeled / "val", labeled / "annotations", labeled / "val" / ".."]
    assert {stream(place).fingerprint for place in places} == {expected.fingerprint}

    soda.move_stamps(labeled, root / "annotations.zip")
    labeled = labeled.rename(labeled.with_name("Labeled"))
    assert {stream(place).fingerprint for place in (root, labeled / "train")} == {expected.fingerprint}

    archive = tmp_path / "downloads" / "labeled_trainval.tar"
    soda.pack(root, archive)
    shutil.move(root / "annotations.zip", archive.parent)
    assert {stream(place).fingerprint for place in (archive, archive.parent)} == {expected.fingerprint}
    from_archive = stream(archive).inputs.load().copy()
    shutil.rmtree(tmp_path / "cache")
    shutil.move(archive.with_name("annotations.zip"), root)
    assert np.array_equal(from_archive, stream(root).inputs.load())


def test_each_frame_is_decoded_once_for_all_runs(root, labeled, cli, monkeypatch):
    opened, original = Counter(), images.decode
    monkeypatch.setattr(
        images, "decode", lambda blob, *a, **k: opened.update([blob.name]) or original(blob, *a, **k)
    )
    before = sorted(root.rglob("*"))
    for seed in (0, 1):
        assert "differ from CLAD-C's published" in cli(*RUN, "--data", root, "--seed", seed).err
    assert list(opened.values()) == [1] * 8
    assert sorted(root.rglob("*")) == before


def test_check_counts_by_task_and_class(root, labeled, cli):
    lines = [line.split() for line in cli("data", "check", "clad", "--data", root).out.splitlines()]
    assert ["Tricycle", "1", "1", "1", "1", "1", "1", "2"] in lines


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "Restore them"),
        (lambda file: file.write_bytes(b"<html>"), "corrupt or no image. Replace it"),
        (lambda file: file.write_bytes(file.read_bytes()[:9000]), "Premature end"),
        (lambda file: Image.new("RGB", (960, 540)).save(file), "960x540 pixels instead of 1920x1080"),
    ],
)
def test_a_bad_frame_is_named_and_leaves_nothing_behind(damage, message, root, labeled, refused):
    damage(labeled / "val" / "val4.jpg")
    error = refused(*RUN, "--data", root)
    assert "val4.jpg" in error
    assert message in error


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda coco: coco["images"][2].update(time="256199"), "val3.jpg has the time '256199'"),
        (lambda coco: coco["images"][2].pop("date"), "lacks 'date'"),
        (lambda coco: coco["annotations"][2].pop("occluded"), "lacks 'occluded'"),
        (lambda coco: coco.pop("images"), "no COCO annotation file"),
    ],
)
def test_bad_annotations_are_named(change, message, root, labeled, refused):
    soda.edit(labeled, "val", change)
    error = refused(*RUN, "--data", root)
    assert "instance_val.json" in error
    assert message in error


def test_annotations_without_time_stamps(root, labeled, refused, tmp_path):
    soda.move_stamps(labeled, tmp_path / "elsewhere.zip")
    error = refused(*RUN, "--data", root)
    assert "no instance_val.json with time stamps" in error
    assert f'clbench data fetch clad --data "{root}"' in error
    assert str(tmp_path / "data" / "clad" / "annotations.zip") in error


def test_no_data_at_all(refused, tmp_path):
    error = refused(*RUN)
    for part in ("clbench data fetch clad", "FRAMES_URL", "STAMPS_URL", "--data"):
        assert part in error
    assert str(tmp_path / "data" / "clad" / "labeled_trainval.tar") in error


def test_an_incomplete_archive(root, labeled, refused, tmp_path):
    archive = tmp_path / "downloads" / "labeled_trainval.tar"
    soda.pack(root, archive)
    archive.write_bytes(archive.read_bytes()[:100_000])
    assert "damaged or incomplete" in refused(*RUN, "--data", archive.parent)
