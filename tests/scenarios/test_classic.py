import gzip
import hashlib
import pickle
import tarfile
from statistics import fmean

import numpy as np
import pytest
from torchvision import datasets

from clbench.discovery.resolve import choose_scenario
from clbench.engine.job import Job


def idx(values):
    return (
        bytes([0, 0, 8, values.ndim])
        + np.array(values.shape, ">i4").tobytes()
        + values.astype(np.uint8).tobytes()
    )


def mnist_files(train=60, test=40):
    """Each image is filled with twenty times its label."""
    files = {}
    for part, count in (("train", train), ("t10k", test)):
        labels = np.arange(count) * 7 % 10
        files[f"{part}-images-idx3-ubyte"] = idx(np.broadcast_to(20 * labels[:, None, None], (count, 2, 2)))
        files[f"{part}-labels-idx1-ubyte"] = idx(labels)
    return files


def write(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def packed(files):
    return {f"{name}.gz": gzip.compress(content) for name, content in files.items()}


def md5(content):
    return hashlib.md5(content).hexdigest()


def test_classes_come_two_at_a_time_wherever_the_files_lie(tmp_path):
    write(tmp_path / "root" / "MNIST" / "raw", mnist_files())
    flat = write(tmp_path / "flat", packed(mnist_files()))
    stream, other = (
        choose_scenario("split-mnist", folder).scenario.stream() for folder in (tmp_path / "root", flat)
    )
    assert stream.fingerprint == other.fingerprint
    assert [set(stream.labels[rows]) for rows in stream.tasks.values()] == [
        {i, i + 1} for i in range(0, 10, 2)
    ]
    assert np.array_equal(stream.inputs.load()[:, 0, 0, 0], 20 * stream.labels)
    assert stream.notes == ["The class counts are not those of MNIST."]


def test_pixels_are_standardised(tmp_path):
    job = Job(choose_scenario("split-mnist", write(tmp_path / "own", mnist_files())), "er")
    assert job.prepared.x[:, 0].numpy() == pytest.approx(
        (20 * job.stream.labels / 255 - 0.1307) / 0.3081, abs=1e-6
    )


def test_the_metrics_follow_their_definitions(tmp_path):
    scenario = choose_scenario("split-mnist", write(tmp_path / "own", mnist_files(test=400))).scenario
    stream = scenario.stream()
    truth, rng = stream.labels[stream.held_out["test"]], np.random.default_rng(0)
    guesses = [np.where(rng.random(400) < skill, truth, 0) for skill in (0.5, 0.9, 0.6, 0.3, 0.4)]
    found = {
        (m.task, m.name, m.label): m.value for m in scenario.score(stream, [{"class": g} for g in guesses])
    }
    a = [[(guess == truth)[truth // 2 == j].mean() for j in range(5)] for guess in guesses]
    assert found[4, "task_accuracy", "2-3"] == pytest.approx(a[3][1])
    assert [
        found[5, name, None]
        for name in ("final_accuracy", "average_accuracy", "forgetting", "backward_transfer")
    ] == pytest.approx(
        [
            fmean(a[4]),
            fmean(fmean(a[t][: t + 1]) for t in range(5)),
            fmean(max(a[t][j] for t in range(j, 4)) - a[4][j] for j in range(4)),
            fmean(a[4][j] - a[j][j] for j in range(4)),
        ]
    )


def test_fetch_and_run(loopback, cli, refused, monkeypatch):
    command = "run", "--scenario", "split-fashion-mnist", "--strategy", "slda"
    assert "clbench data fetch split-fashion-mnist" in refused(*command)
    loopback.files = packed(mnist_files())
    monkeypatch.setattr(datasets.FashionMNIST, "mirrors", [f"{loopback.url}/"])
    monkeypatch.setattr(datasets.FashionMNIST, "resources", [(n, md5(c)) for n, c in loopback.files.items()])
    cli("data", "fetch", "split-fashion-mnist", "--yes")
    assert cli(*command, "--json").runs[0]["metrics"]["final_accuracy"] == 1
    assert "Ankle boot" in cli(*command).out


def test_mistakes(refused, tmp_path):
    check = "data", "check", "split-mnist", "--data"
    assert "holds FashionMNIST, not MNIST" in refused(
        *check, write(tmp_path / "a", mnist_files(train=60_000))
    )
    cut = {name: content[:-1] for name, content in mnist_files().items()}
    assert "damaged or incomplete" in refused(*check, write(tmp_path / "b", cut))
    assert "must divide" in refused(*check, write(tmp_path / "c", mnist_files()), "--scenario-set", "tasks=3")


def test_cifar_is_read_packed_or_not_and_only_with_its_checksums(tmp_path, monkeypatch, refused):
    labels = list(range(100)) * 2
    planes = np.repeat(np.array([[label, 1, 2] for label in labels], np.uint8), 1024, axis=1)
    part = pickle.dumps({"data": planes, "fine_labels": labels})
    meta = pickle.dumps({"fine_label_names": [f"class {i}" for i in range(100)]})
    folder = write(tmp_path / "root" / "cifar-100-python", {"train": part, "test": part, "meta": meta})
    archive = write(tmp_path / "packed", {}) / "cifar-100-python.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(folder, folder.name)
    for place in (folder, archive.parent):
        assert "not the published CIFAR-100" in refused("data", "check", "split-cifar100", "--data", place)

    monkeypatch.setattr(datasets.CIFAR100, "train_list", [["train", md5(part)]])
    monkeypatch.setattr(datasets.CIFAR100, "test_list", [["test", md5(part)]])
    monkeypatch.setattr(datasets.CIFAR100, "meta", datasets.CIFAR100.meta | {"md5": md5(meta)})
    monkeypatch.setattr(datasets.CIFAR100, "tgz_md5", md5(archive.read_bytes()))
    streams = [
        choose_scenario("split-cifar100", p).stream(0) for p in (folder, folder.parent, archive.parent)
    ]
    assert len({stream.fingerprint for stream in streams}) == 1
    rows = streams[0].tasks["10-19"]
    assert np.array_equal(
        streams[0].inputs.load()[rows, 5, 5], [[label, 1, 2] for label in streams[0].labels[rows]]
    )
    assert list(archive.parent.iterdir()) == [archive]
