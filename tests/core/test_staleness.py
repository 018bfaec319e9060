"""Whatever changes a result changes the run id and misses the caches. Moving the data does neither."""

import os
import shutil

import pytest

import clbench
from support.speed import random_backbone
from support.tables import image_scenario, png


def run(folder, backbone="test_vit", scenario_settings=None, **settings):
    settings["backbone"] = f"{backbone}={folder / 'test_vit.safetensors'}"
    return clbench.run(folder / "own.toml", "slda", settings=settings, scenario_settings=scenario_settings)


def replace_unnoticed(file, content):
    """With the old time, as `cp -p` and `rsync -a` would leave it."""
    before = file.stat()
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("clbench.data.blobs.SETTLED_SECONDS", 0)
    random_backbone(image_scenario(tmp_path / "own").parent, "test_vit")
    return tmp_path / "own"


def relabel(folder):
    replace_unnoticed(folder / "own.csv", (folder / "own.csv").read_bytes().replace(b"3.png,b", b"3.png,a"))


@pytest.mark.parametrize(
    ("change", "options", "same_features"),
    [
        (lambda folder: replace_unnoticed(folder / "3.png", png(99)), {}, False),
        (relabel, {}, True),
        (lambda folder: random_backbone(folder, "test_vit"), {}, False),
        (None, {"backbone": "test_vit@96"}, False),
        (None, {"scenario_settings": {"size": 6}}, False),
        (None, {"scenario_settings": {"bands": [2, 1, 0]}}, False),
        (None, {"scenario_settings": {"batch_size": 2}}, True),
        (None, {"shrinkage": 0.5}, True),
    ],
)
def test_a_change_is_a_new_run(change, options, same_features, folder):
    first = run(folder)
    if change:
        change(folder)
    second = run(folder, **options)
    assert second.run_id != first.run_id
    assert second.backbone.cached == same_features


def test_moved_data_is_the_same_run_and_hits_the_cache(folder, tmp_path):
    first = run(folder)
    moved = shutil.move(folder, tmp_path / "anderswo ä")
    assert run(moved).finished == first.finished
    assert run(moved, shrinkage=0.5).backbone.cached
