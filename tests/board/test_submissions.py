import getpass
import gzip
import hashlib
import shutil
import socket

import numpy as np
import pytest
import timm
from safetensors.torch import save_file

import clbench
from clbench.board.sources import bundles
from clbench.board.verification import rescored_mark
from clbench.records.store import Results
from support.records import row, sealed, store
from support.tables import image_scenario

MNIST = {"batch_size": 10, "epochs": 1, "shuffle": True, "tasks": 5}
SEEDS = "--seed", 0, "--seed", 1, "--seed", 2


@pytest.fixture
def bundle(cli, tmp_path):
    cli("run", "--scenario", "digits", "--strategy", "acil", "--set", "buffer=32", *SEEDS)
    cli("submit")
    (found,) = bundles(tmp_path / "leaderboards")
    return found


def test_a_submission_is_verified_and_rescored_without_its_strategy(bundle, cli, monkeypatch):
    monkeypatch.delitem(clbench.discovery.registry.installed().strategies, "acil")
    assert not any(rescored_mark(record).exists() for record in bundle)
    assert cli("verify").out.split()[-3:] == ["3", "3", "ok"]
    assert all(rescored_mark(record).exists() for record in bundle)
    assert "| 1 | acil |" in (bundle.folder.parent / "README.md").read_text()


def test_records_that_were_submitted_as_plain_json_still_count_and_are_not_doubled(bundle, cli):
    for record in list(bundle):
        bundle.discard(record.run_id)
        Results(bundle.folder).put(record)
    bundle.amend(record.run_id, label="renamed")
    cli("submit")
    assert [path.suffix for path in bundle.runs.iterdir()] == [".json"] * 3
    assert cli("verify").out.split()[-3:] == ["3", "3", "ok"]


def test_a_self_supervised_submission_is_rescored(cli):
    cli("run", "--scenario", "digits-ssl", "--strategy", "mae", "--scenario-set", "epochs=1", *SEEDS)
    cli("submit")
    assert cli("verify").out.split()[-3:] == ["3", "3", "ok"]


def rewrite(bundle, record, change, seal):
    bundle.path(record.run_id).unlink()
    change(record)
    bundle.put(sealed(record) if seal else record)


def raise_score(record):
    record.metrics[-1].value += 0.001


def narrow_interval(record):
    record.resamples.deviations["3/amca"] = "A" * 176


def with_predictions(bundle, record, **arrays):
    """A forger who also mends the file's name and the checksum."""
    bundle.predictions_path(record.predictions).unlink()
    np.savez(file := bundle.folder / "new.npz", **arrays)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    file.rename(bundle.predictions_path(digest))
    rewrite(bundle, record, lambda r: setattr(r, "predictions", digest), seal=True)


ZEROS = {f"{task}/class": np.zeros(602, np.uint8) for task in (1, 2, 3)}


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda b, r: rewrite(b, r, raise_score, seal=False), "changed after the run"),
        (lambda b, r: rewrite(b, r, raise_score, seal=True), "its predictions give"),
        (lambda b, r: rewrite(b, r, lambda r: r.metrics.pop(0), seal=True), "the scenario's metrics"),
        (
            lambda b, r: rewrite(b, r, lambda r: r.strategy.config.update(gamma=9), seal=False),
            "id does not follow",
        ),
        (lambda b, r: rewrite(b, r, lambda r: setattr(r, "seed", 7), seal=True), "without a gap"),
        (
            lambda b, r: rewrite(b, r, lambda r: setattr(r.scenario, "version", "0"), seal=True),
            "it belongs in",
        ),
        (lambda b, r: rewrite(b, r, narrow_interval, seal=False), "other resamples"),
        (lambda b, r: b.path(r.run_id).unlink(), "without a gap"),
        (lambda b, r: b.path(r.run_id).write_bytes(gzip.compress(b'{"format": 1}')), "Field required"),
        (lambda b, r: b.path(r.run_id).write_bytes(b.path(r.run_id).read_bytes()[:-9]), "it is damaged"),
        (lambda b, r: Results(b.folder).put(r), "2 runs with the seed"),
        (lambda b, r: np.savez(b.predictions_path(r.predictions), **ZEROS), "were changed"),
        (lambda b, r: with_predictions(b, r, **ZEROS), "its predictions give"),
        (lambda b, r: with_predictions(b, r, **{"1/class": np.zeros(5)}), "cannot be scored"),
        (lambda b, r: with_predictions(b, r, **{"1/class": np.array([{}])}), "not plain arrays"),
        (lambda b, r: (b.folder / "frame.jpg").touch(), "frame.jpg does not belong"),
        (lambda b, r: (b.folder.parent / "setup.py").touch(), "setup.py does not belong"),
        (lambda b, r: (b.runs / "x.json").symlink_to(b.path(r.run_id)), "is a link"),
        (lambda b, r: (b.runs / "x.json").write_bytes(bytes(20_000_001)), "larger than 20 MB"),
    ],
)
def test_tampering_fails(tamper, message, bundle, cli):
    tamper(bundle, next(iter(bundle)))
    assert message in cli("verify", code=1).out


def test_own_data_is_rescored_only_where_it_is_at_hand_and_no_path_is_given_away(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "alex")
    monkeypatch.setattr(socket, "gethostname", lambda: "node7.example")
    file = image_scenario(tmp_path / "alex")
    save_file(timm.create_model("test_vit").state_dict(), weights := tmp_path / "alex" / "w.safetensors")
    command = "run", "--scenario", file, "--strategy", "slda", "--set", f"backbone=test_vit@32={weights}"
    cli(*command, *SEEDS, "--name", "alex on node7")
    cli("submit", "--scenario", file)
    files = [path for path in (tmp_path / "leaderboards").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".gz", ".npz", ".md"}
    contents = [(gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()) for path in files]
    for word in ("alex", "node7", str(tmp_path)):
        assert not any(word.encode() in content for content in contents)

    assert "3         0  checked, but not rescored: it comes from a scenario file" in cli("verify").out
    assert "3         3  ok" in cli("verify", "--scenario", file).out
    shutil.copy(file.with_name("1.png"), file.with_name("0.png"))
    assert "not rescored: the data here is" in cli("verify", "--scenario", file).out


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": "0"}, "it has version 0 of digits, but 1 is installed"),
        ({"config": {"epochs": 1}}, "digits now has settings that the board lacks: batch_size, shuffle"),
        ({"name": "gone", "plugin": "gone"}, "its scenario cannot be set up. Unknown scenario 'gone'"),
        (
            {"name": "split-mnist", "plugin": "split-mnist", "config": MNIST, "neutral": []},
            "its data was not found",
        ),
    ],
)
def test_verify_says_why_it_did_not_rescore(change, reason, base, cli, tmp_path):
    store(tmp_path / "template", row(base, "a", [0.5] * 3, scenario=change))
    cli("submit", "--results", tmp_path / "template")
    assert f"0  checked, but not rescored: {reason}" in cli("verify").out


@pytest.mark.parametrize("value", ["/home/someone/x", "~/x", "C:\\Users\\x", ["a", "/mnt/x"], "by-alex"])
def test_settings_that_name_a_path_or_person_are_refused(value, base, refused, tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "alex")
    store(tmp_path / "template", row(base, "a", [0.5] * 3, config={"prior": value}))
    assert "names a path, you or this machine" in refused("submit", "--results", tmp_path / "template")
    assert not (tmp_path / "leaderboards").exists()


def test_a_scenarios_name_cannot_lead_out_of_the_folder(base, cli, tmp_path):
    store(tmp_path / "template", row(base, "a", [0.5] * 3, scenario={"name": "x/../../<b>.toml"}))
    cli("submit", "--results", tmp_path / "template")
    assert [bundle.folder.name[:-13] for bundle in bundles(tmp_path / "leaderboards")] == ["x-b-toml"]
    assert "## x/../../\\<b\\>.toml" in (tmp_path / "leaderboards" / "README.md").read_text()


def test_rows_with_picked_seeds_are_not_submitted(cli, refused):
    cli("run", "--scenario", "digits", "--strategy", "slda", "--seed", 0, "--seed", 2, "--seed", 5)
    assert "--seed 0 --seed 1 --seed 2" in refused("submit")


def test_a_submitted_run_is_not_replaced(bundle, cli, tmp_path):
    before = {path: path.read_bytes() for path in bundle.runs.iterdir()}
    cli("run", "--scenario", "digits", "--strategy", "acil", "--set", "buffer=32", "--force")
    cli("submit")
    assert before == {path: path.read_bytes() for path in bundle.runs.iterdir()}


def test_the_label_selected_goes_to_the_latest_search_and_survives_a_plain_run(cli, tmp_path):
    def submitted(*command, results):
        cli(*command, "--scenario", "digits", "--strategy", "slda", *SEEDS, "--results", results)
        cli("submit", "--results", results)
        (bundle,) = bundles(tmp_path / "leaderboards")
        return {run.strategy.config["shrinkage"]: run.label for run in bundle}

    (first,) = submitted("sweep", "--set", "shrinkage=0.8,0.9", "--select", results="one")
    assert submitted("run", "--set", f"shrinkage={first}", results="two") == {first: "selected"}
    labels = submitted("sweep", "--set", "shrinkage=0.1,0.2", "--select", results="three")
    assert (labels.pop(first), list(labels.values())) == (None, ["selected"])
