import re

import numpy as np
import pytest
import tifffile

import clbench
from clbench.discovery.resolve import choose_scenario
from support.tables import png


@pytest.fixture
def file(tmp_path):
    """Four-band scenes in folders, and a probe in a CSV file."""
    for i, name in enumerate(["north/train/a.tif", "north/val/b.tif", "south/train/c.tif"]):
        (tmp_path / "scenes" / name).parent.mkdir(parents=True)
        tifffile.imwrite(tmp_path / "scenes" / name, scene(i), photometric="rgb")
    lines = ["image,labels,split"]
    for i in range(16):
        (tmp_path / f"{i}.png").write_bytes(png(i))
        labels = ['"[""007"", ""NA""]"', '"[""NA""]"', "[]"][i % 3]
        lines.append(f"{i}.png,{labels},{'train' if i < 12 else 'test'}")
    (tmp_path / "probe.csv").write_text("\n".join(lines))
    text = 'kind = "self-supervised"\ndata = "scenes"\nprobe = "probe.csv"\ntile = 8\nbands = [3, 1, 2]\n'
    (tmp_path / "own.toml").write_text(text)
    return tmp_path / "own.toml"


def scene(seed):
    return np.random.default_rng(seed).integers(0, 256, (17, 25, 4), np.uint8)


def test_scenes_are_tiled_and_their_bands_chosen(file, cli):
    stream = choose_scenario(file).scenario.stream()
    assert {task: len(rows) for task, rows in stream.tasks.items()} == {"north": 6, "south": 6}
    assert list(stream.held_out) == ["val:north", "probe-train", "probe-test"]
    row = stream.ids.index("south/train/c.tif@16,8")
    assert np.array_equal(stream.inputs.load()[row], scene(2)[8:16, 16:24, [3, 1, 2]])
    assert "probe-test,,12.png,007|NA" in cli("data", "samples", file).out
    record = clbench.run(file, "mae", preset="tiny", scenario_settings={"epochs": 1})
    assert (record.scenario.name, record.strategy.config["width"]) == ("own", 128)
    assert "reconstruction_forgetting" in record.final


def test_a_probe_in_folders_has_one_label_for_each_image(file):
    for i in range(16):
        folder = file.parent / "probe" / ("train" if i < 12 else "val") / "ab"[i % 2]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{i}.png").write_bytes(png(i % 15))
    stream = choose_scenario(file, settings={"probe": "probe"}).scenario.stream()
    assert [stream.label_names(row) for row in stream.held_out["probe-test"]] == [["a"], ["a"], ["b"]]
    assert stream.notes == ["Not scored, because the same sample is in the training split: val/b/15.png."]


def test_each_task_is_held_to_its_test_rows_or_else_its_val_rows(file):
    (file.parent / "scenes/south/test").mkdir()
    tifffile.imwrite(file.parent / "scenes/south/test/d.tif", scene(9), photometric="rgb")
    assert list(choose_scenario(file).scenario.stream().held_out)[:2] == ["val:north", "val:south"]


def test_an_error_about_the_probes_images_names_the_probes_setting(file, refused):
    tifffile.imwrite(file.parent / "0.png", scene(9), photometric="rgb")
    assert "probe_bands = [0, 1, 2]" in refused("data", "check", file)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("own.toml", "bands = [3, 1, 2]", "", "4 bands, and nothing tells"),
        ("own.toml", "[3, 1, 2]", "[4, 2, 3]", "no band 4. Count them from 0"),
        ("own.toml", "tile = 8", "tile = 20", "No tile of 20 pixels fits into north/train/a.tif"),
        ("own.toml", 'probe = "probe.csv"', "", "probe is not set"),
        ("probe.csv", "[]", "grass", "line 4: labels must be a list of class names"),
        ("probe.csv", "[]", '"[0, 1, 0]"', "line 4: labels must be a list of class names"),
        ("probe.csv", "train", "test", "more than 10 training samples"),
        ("probe.csv", "labels", "tags", "either labels or label"),
    ],
)
def test_mistakes_are_explained(name, old, new, message, file, refused):
    target = file.with_name(name)
    target.write_text(target.read_text().replace(old, new))
    assert re.search(message, refused("data", "check", file))
