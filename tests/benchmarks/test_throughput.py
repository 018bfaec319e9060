"""Images a second on the CPU: clbench beside the baselines of support/baselines.py."""

import json
import shutil
import subprocess
import sys

import pytest

from clbench.discovery.resolve import choose_scenario
from clbench_plugins.mae.config import TINY
from support import baselines, soda, speed

pytestmark = pytest.mark.slow


@pytest.fixture
def report(benchmark, capsys):
    def compare(title, ours, **others):
        rates = {"clbench": benchmark.pedantic(ours, rounds=1)} | {
            name: run() for name, run in others.items()
        }
        benchmark.extra_info.update(rates)
        with capsys.disabled():
            print(
                f"\n{title}:",
                *(f"{name} {r:.1f}/s ({rates['clbench'] / r:.2f}x);" for name, r in rates.items()),
            )

    return compare


@pytest.mark.parametrize(("model", "count"), [("vit_small_patch16_224", 256), ("vit_large_patch16_224", 32)])
def test_features(report, model, count, tmp_path):
    file = speed.crop_scenario(tmp_path, [[count // 4] * 2], [count // 4] * 2)

    def ours():
        record = speed.command(file, "slda", "cpu", backbone=speed.random_backbone(tmp_path, model))
        assert not record.backbone.cached
        return count / record.seconds.features

    def plain(mixed):
        return baselines.alone(
            baselines.features, model=model, count=count // 2, batch=8, device="cpu", mixed=mixed
        )

    report(model, ours, float32=lambda: plain(False), mixed=lambda: plain(True))


@pytest.mark.parametrize("strategy", ["mae", "cosmae"])
def test_tiny_mae(report, strategy, tmp_path):
    def ours():
        rate, record = speed.training_rate(tmp_path, strategy, "cpu", 128, 896, 40, "--preset", "tiny")
        assert record.scenario.config["batch_size"] == 64
        return rate

    def plain(mixed):
        sizes = {"side": 128, "count": 64 * 40, "batch": 64}
        return baselines.alone(
            baselines.mae, settings=TINY, distil=strategy == "cosmae", device="cpu", mixed=mixed, **sizes
        )

    report(strategy, ours, mixed=lambda: plain(True), float32=lambda: plain(False))


def test_preparing_clad(report, real_data, tmp_path):
    """The real frames and boxes, each frame twenty times over under another name."""
    labeled = shutil.copytree(real_data / "soda-layout", tmp_path / "soda") / "SSLAD-2D" / "labeled"

    def multiply(coco):
        images, boxes = list(coco["images"]), list(coco["annotations"])
        for copy in range(1, 20):
            for image in images:
                name = f"{copy}_{image['file_name']}"
                shutil.copy(labeled / "val" / image["file_name"], labeled / "val" / name)
                order = {
                    "file_name_old": f"{copy}{image['file_name_old']}",
                    "time": f"{copy:02}0000",
                }
                coco["images"].append(image | {"id": image["id"] + 10**6 * copy, "file_name": name} | order)
            coco["annotations"] += [
                box | {key: box[key] + 10**6 * copy for key in ("id", "image_id")} for box in boxes
            ]

    soda.edit(labeled, "val", multiply)
    pictures = choose_scenario("clad", tmp_path / "soda").scenario.stream().inputs.pictures
    (tmp_path / "objects.json").write_text(json.dumps([[str(p.blob.source), p.box] for p in pictures]))
    assert len({picture.blob for picture in pictures}) > 1000

    def ours():
        command = [sys.executable, "-m", "clbench", "data", "check", "clad", "--data", tmp_path / "soda"]
        subprocess.run(command, check=True, capture_output=True)
        return len(pictures) / float(next((tmp_path / "cache" / "images").glob("*.seconds")).read_text())

    report(
        f"{len(pictures)} objects",
        ours,
        loader=lambda: baselines.alone(baselines.crops, listing=tmp_path / "objects.json"),
    )
