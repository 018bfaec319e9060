import io
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import clbench
from clbench.discovery.resolve import choose_scenario
from support.tables import gaussian_scenario, image_scenario, parquet_scenario, png, scenario_file


def stream(file):
    return choose_scenario(file).scenario.stream()


def csv_scenario(folder, text):
    file = scenario_file(folder, "own.csv")
    (folder / "own.csv").write_bytes(text.encode())
    return file


def test_tasks_run_by_first_appearance_and_rows_in_file_order(cli, tmp_path):
    file = parquet_scenario(
        tmp_path,
        features=[[float(i)] for i in range(6)],
        label=["NA", "007", "7", "NA", "007", "NA"],
        task=["z", "a", "z", None, "a", "a"],
        split=["train", "train", "train", "test", "val", "train"],
    )
    assert cli("data", "samples", file).out.split() == [
        "split,task,id,label", "train,1,1,NA", "train,1,3,7", "train,2,2,007", "train,2,6,NA", "test,,4,NA",
    ]  # fmt: skip
    assert stream(file).inputs.load().tolist() == [[0], [1], [2], [3], [5]]


def test_csv_parquet_and_folders_give_one_stream(tmp_path):
    rows = [
        (task, split, label)
        for task in ("t2", "t10")
        for split in ("train", "val")
        for label in ("NA", "é b")
    ]
    names = ["/".join([*row, "1.png"]) for row in rows]
    for i, name in enumerate(names):
        (tmp_path / "images" / name).parent.mkdir(parents=True)
        (tmp_path / "images" / name).write_bytes(png(i))
    for litter in ("t2/train/NA/._1.png", "t2/train/NA/Thumbs.db", "t2/.DS_Store", "README.txt"):
        (tmp_path / "images" / litter).write_text("litter")
    columns = dict(zip(("task", "split", "label"), zip(*rows, strict=True), strict=True))
    lines = [f"..\\images\\{name},{','.join(row)}" for name, row in zip(names, rows, strict=True)]
    streams = [
        stream(scenario_file(tmp_path, "images")),
        stream(csv_scenario(tmp_path / "csv", "\n".join(["image,task,split,label", *lines]))),
        stream(parquet_scenario(tmp_path / "paths", image=[f"../images/{n}" for n in names], **columns)),
        stream(
            parquet_scenario(
                tmp_path / "hf", image=[{"bytes": png(i), "path": None} for i in range(8)], **columns
            )
        ),
    ]
    assert len({found.fingerprint for found in streams}) == 1
    assert (list(streams[0].tasks), streams[0].classes) == (["t2", "t10"], ["NA", "é b"])
    assert np.array_equal(streams[0].inputs.load()[5], Image.open(io.BytesIO(png(5))))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("image,label,task,split", "Image,LABEL,Task,Split").replace(
            "train", "Train"
        ),
        lambda text: "\n" + text.replace("\n", "\n,,,\n\n"),
        lambda text: text.replace("\n", ",\n"),
    ],
)
def test_a_csv_file_as_people_save_it(resave, tmp_path):
    file = image_scenario(tmp_path)
    clean = stream(file).fingerprint
    assert stream(csv_scenario(tmp_path, resave((tmp_path / "own.csv").read_text()))).fingerprint == clean


def test_an_accent_is_one_letter_however_it_is_encoded(tmp_path):
    file = csv_scenario(tmp_path, "features,label,task,split\n[1],caf\u00e9,x,train\n[2],cafe\u0301,x,val")
    assert stream(file).classes == ["café"]
    command = [sys.executable, "-X", "utf8=0", "-m", "clbench", "data", "samples", file]
    plain = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.check_output(command, env=plain).decode().count("café") == 2


HEADER = "features,label,task,split\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It needs label, task, split"),
        ("My data\n" + HEADER, r"\['My data'\].*first line"),
        ("features,image,label,task,split\n", "either image or features"),
        ("features,label,Label,task,split\n", "more than one column label"),
        (HEADER, "has no rows"),
        (HEADER + "[1],a,x,trian\n", "line 2 has the split 'trian'"),
        (HEADER + "[1],a,x,train\n\n[1],,x,val\n", "line 4 has no label"),
        (HEADER + "[1],a,,train\n", "line 2 has no task"),
        (HEADER + "[1],a,x,train\n", "no evaluation samples"),
        (HEADER + "[1,2],a,x,train\n", "line 2 has 5 cells.*double quotes"),
        (HEADER + '[1],a,x,train\n"[1,2]",a,x,val\n', "line 3 has 2 features, but the first row has 1"),
        (HEADER + "[NaN],a,x,train\n", "line 2: features must be a list of finite numbers"),
        (HEADER + "[1e99],a,x,train\n", "finite numbers"),
        (HEADER + "[1 ... 2],a,x,train\n", "finite numbers"),
        ("image,label,task,split\ngone.png,a,x,train\n", "Missing 1 of 1 files: .*gone.png"),
        ("image,label,task,split\n,a,x,train\n", "line 2 has no image"),
    ],
)
def test_bad_tables_are_explained(text, message, refused, tmp_path):
    assert re.search(message, refused("data", "check", csv_scenario(tmp_path, text)))


@pytest.mark.parametrize("bad", [None, [], [None], [float("inf")]])
def test_bad_features_in_parquet(bad, refused, tmp_path):
    file = parquet_scenario(
        tmp_path, features=[[1.0], bad], label=[0, 0], task=[0, 0], split=["train", "val"]
    )
    assert "row 2: features must be" in refused("data", "check", file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('data = "C:\\Users\\me"', "single quotes"),
        ('name = "own"', "data is not set"),
        ('data = "gone.csv"', "gone.csv does not exist"),
        ('data = "own.toml"', "Save it as .parquet or .csv"),
        ('data = "x.csv"\nbackbon = "none"', "Did you mean 'backbone'"),
        ('data = "x.csv"\nkind = "detection"', "Unknown kind 'detection'"),
    ],
)
def test_bad_scenario_files_are_explained(text, message, refused, tmp_path):
    (tmp_path / "own.toml").write_text(text)
    assert message in refused("data", "check", tmp_path / "own.toml")


def test_an_image_out_of_place_is_not_skipped_silently(refused, tmp_path):
    (tmp_path / "images" / "task" / "train").mkdir(parents=True)
    (tmp_path / "images" / "task" / "train" / "1.png").write_bytes(png(0))
    assert "1.png does not fit the layout" in refused("data", "check", scenario_file(tmp_path, "images"))


def test_an_evaluation_image_that_was_trained_on_is_not_scored(tmp_path):
    file = image_scenario(tmp_path)
    (tmp_path / "9.png").write_bytes(png(1))
    found = stream(file)
    assert [found.ids[row] for row in found.held_out["test"]] == ["8.png", "10.png", "11.png"]
    assert np.array_equal(found.inputs.load()[found.ids.index("10.png")], Image.open(tmp_path / "10.png"))
    assert found.notes == ["Not scored, because the same sample is in the training split: 9.png."]


def test_balancing_helps_the_rare_classes_of_given_features(tmp_path):
    file = gaussian_scenario(tmp_path, [[400, 20, 0], [400, 10, 15]], [200] * 3, 16)
    acil, aef = (clbench.run(file, name, settings={"buffer": 64}) for name in ("acil", "aef-ocl"))
    assert aef.final["amca"] > acil.final["amca"] + 0.03
    assert (aef.backbone, aef.strategy.config["backbone"]) == (None, "none")
    with pytest.raises(clbench.UserError, match="holds features, not images"):
        clbench.run(file, "acil", preset="paper")


@pytest.mark.slow
def test_bdd_c_lands_near_the_reference_figures(real_data):
    file = real_data / "bdd-c" / "bdd-c.toml"
    aef, acil = (clbench.run(file, name, settings={"buffer": 4096}) for name in ("aef-ocl", "acil"))
    assert aef.final["amca"] == pytest.approx(0.61, abs=0.02)
    assert acil.final["amca"] == pytest.approx(0.456, abs=0.02)
    assert acil.backbone.cached
