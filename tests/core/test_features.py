"""Backbones and the feature cache."""

import re
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import clbench
from clbench.backbones import cache as features
from clbench.backbones import extraction
from clbench.backbones.cache import FeatureCache
from clbench.backbones.catalog import find_backbone
from clbench.compute.hardware import has_bfloat16
from clbench.discovery.resolve import choose_scenario
from clbench.engine.job import Job
from support.tables import image_scenario, png

CPU = torch.device("cpu")


def weights_file(path, seed=0):
    torch.manual_seed(seed)
    save_file(timm.create_model("test_vit").state_dict(), path)
    return f"test_vit={path}"


@pytest.fixture
def job(tmp_path):
    """Runs a small scenario on a tiny backbone, and counts the images that go into the cache."""

    class Small:
        file = image_scenario(tmp_path / "own")
        backbone = weights_file(tmp_path / "vit.safetensors")

        def run(self, strategy="acil", seed=0, **settings):
            settings = {"backbone": self.backbone, "buffer": 16} | settings
            return clbench.run(self.file, strategy, seed=seed, settings=settings)

    return Small()


def smooth_images(count, height, width):
    coarse = np.random.default_rng(0).integers(0, 256, (count, 6, 6, 3), np.uint8)
    return [Image.fromarray(image).resize((width, height)) for image in coarse]


def extract(backbone, images, may_round=False):
    return FeatureCache(find_backbone(backbone), clbench.Array(np.stack(images)), [CPU], may_round).features()


def test_other_strategies_and_seeds_extract_nothing_but_report_the_time(job, monkeypatch):
    first = job.run()
    monkeypatch.delattr("clbench.backbones.backbone.Backbone.network")
    second = job.run("aef-ocl", seed=1)
    assert (first.backbone.cached, second.backbone.cached) == (False, True)
    assert second.seconds.features == first.seconds.features > 0
    assert second.resources.parameters == first.backbone.parameters + 16 * (64 + 2)


def test_a_cache_hit_changes_no_result(job):
    def run():
        return clbench.run(job.file, "sgd", settings={"backbone": job.backbone}, force=True)

    assert run().predictions == run().predictions


def test_other_weights_or_preprocessing_hit_neither_cache_nor_run(job, tmp_path):
    records = [job.run(), job.run(backbone=job.backbone.replace("=", "@32="))]
    weights_file(tmp_path / "vit.safetensors", seed=1)
    records.append(job.run())
    assert not any(record.backbone.cached for record in records)
    assert len({record.run_id for record in records}) == 3


def test_an_interrupted_extraction_keeps_its_finished_shards(job, monkeypatch):
    monkeypatch.setattr(features, "SHARD", 5)
    write, written = FeatureCache._write_shard, []

    def fail_once(self, keys, *rest):
        if written == [5]:
            written.append(None)
            raise KeyboardInterrupt
        write(self, keys, *rest)
        written.append(len(keys))

    monkeypatch.setattr(FeatureCache, "_write_shard", fail_once)
    with pytest.raises(KeyboardInterrupt):
        job.run()
    job.run()
    assert written == [5, None, 5, 2]


def test_another_order_or_an_added_image_extracts_and_decodes_only_what_is_new(job, monkeypatch, tmp_path):
    def features():
        found = Job(
            choose_scenario(job.file), "slda", settings={"backbone": job.backbone, "precision": "float32"}
        )
        return dict(zip(found.stream.ids, found.prepared.x.tolist(), strict=True))

    first, table = features(), job.file.with_suffix(".csv")
    header, *lines = table.read_text().splitlines()
    table.write_text("\n".join([header, *lines[::-1]]))
    assert features() == first
    (tmp_path / "own" / "new.png").write_bytes(png(99))
    table.write_text("\n".join([header, "new.png,a,x,train", *lines]))
    assert features().items() > first.items()
    shards = [len(load_file(file)["features"]) for file in (tmp_path / "cache").rglob("*.safetensors")]
    assert (
        sorted(shards)
        == sorted(len(np.load(file)) for file in (tmp_path / "cache").rglob("*.npy"))
        == [1, 12]
    )


def test_extraction_halves_its_batch_until_it_fits(job, monkeypatch):
    images, embed, most = smooth_images(9, 16, 16), extraction.Worker.embed, [1]

    def limited(self, batch, *rest):
        if len(batch) > most[0]:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return embed(self, batch, *rest)

    expected = extract(job.backbone, images).values
    monkeypatch.setattr(extraction.Worker, "embed", limited)
    monkeypatch.setattr(features, "EXTRACTION_VERSION", -1)
    assert torch.allclose(extract(job.backbone, images).values, expected, atol=1e-5)
    most[0] = 0
    with pytest.raises(clbench.UserError, match=r"even for one image.*smaller backbone"):
        extract(job.backbone, smooth_images(9, 8, 8))


def test_one_extraction_is_spread_over_all_devices(job, monkeypatch):
    images, embed, used = smooth_images(16, 16, 16), extraction.Worker.embed, []
    expected = extract(job.backbone, images).values
    monkeypatch.setattr(features, "EXTRACTION_VERSION", -1)
    cache = FeatureCache(find_backbone(job.backbone), clbench.Array(np.stack(images)), [CPU, CPU], False)
    monkeypatch.setattr(
        extraction.Worker, "embed", lambda self, *given: used.append(self) or embed(self, *given)
    )
    found = cache.features()
    assert (used, torch.equal(found.values, expected)) == (cache.extractor.workers * 2, True)
    assert found.backbone.extracted_on.startswith("2 x ")


def test_a_damaged_entry_is_named(job, tmp_path):
    job.run()
    (shard,) = (tmp_path / "cache").rglob("*.safetensors")
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(clbench.UserError, match=r"0\.safetensors is damaged.*Delete it"):
        job.run(seed=1)


def test_bfloat16_is_dropped_where_it_changes_the_features(job, monkeypatch, capsys):
    monkeypatch.setattr(features, "fast_precisions", lambda device: ["bfloat16"])
    images = smooth_images(3, 16, 16)
    exact = extract(job.backbone, images)
    rounded = extract(job.backbone, images, may_round=True)
    assert (exact.backbone.precision, rounded.backbone.precision) == ("float32", "bfloat16")
    assert not torch.equal(exact.values, rounded.values)

    monkeypatch.setattr(extraction, "LEAST_COSINE", 1.1)
    monkeypatch.setattr(features, "EXTRACTION_VERSION", -1)
    assert torch.equal(extract(job.backbone, images, may_round=True).values, exact.values)
    assert "Using float32" in capsys.readouterr().err


def test_the_next_precision_is_tried_where_the_first_changes_the_features(job, monkeypatch):
    monkeypatch.setattr(features, "fast_precisions", lambda device: ["bfloat16", "float16"])
    monkeypatch.setattr(extraction, "LEAST_COSINE", 0.999999)
    images = smooth_images(3, 16, 16)
    exact, rounded = extract(job.backbone, images), extract(job.backbone, images, may_round=True)
    assert rounded.backbone.precision == "float16"
    assert not torch.equal(exact.values, rounded.values)


def test_a_cpu_run_says_how_long_it_takes_and_names_a_smaller_backbone(job, monkeypatch, capsys):
    monkeypatch.setattr(features, "SMALL_PARAMETERS", 1000)
    extract(job.backbone, smooth_images(9, 16, 16))
    message = capsys.readouterr().err
    assert "9 images" in message
    assert "will take about" in message
    assert "--set backbone=vit_small" in message


@pytest.mark.parametrize("shape", [(64, 64), (300, 420)])
def test_timm_features_equal_timms_own_pipeline(shape):
    images = smooth_images(2, *shape)
    model = timm.create_model(features.SMALL_BACKBONE, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(torch.stack([transform(image) for image in images]))
    assert torch.cosine_similarity(extract(features.SMALL_BACKBONE, images).values, expected).min() > 0.9999


def test_which_backbone_is_chosen(tmp_path, monkeypatch):
    found = find_backbone(weights_file(tmp_path / "w.safetensors"))
    monkeypatch.setattr("clbench.backbones.catalog.find_backbone", lambda name, *_: replace(found, name=name))
    plain = choose_scenario(image_scenario(tmp_path / "plain"))
    naming = choose_scenario(image_scenario(tmp_path / "naming", extra='backbone = "resnet18"'))
    assert Job(plain, "aef-ocl").backbone.name == "vit_large_patch16_224.augreg_in21k_ft_in1k"
    assert Job(naming, "aef-ocl").backbone.name == "resnet18"
    assert Job(naming, "aef-ocl", "paper").backbone.name == "torchvision:vit_l_16.IMAGENET1K_V1"
    assert Job(naming, "aef-ocl", "paper", {"backbone": "resnet50"}).backbone.name == "resnet50"


def test_the_papers_backbone_resizes_to_242_and_crops_to_224(tmp_path):
    (tmp_path / "w.pt").touch()
    preprocessing = find_backbone(f"torchvision:vit_l_16.IMAGENET1K_V1={tmp_path / 'w.pt'}").preprocessing
    assert (preprocessing.frame.resize, preprocessing.frame.crop) == ((242, 242), (224, 224))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {k: v for k, v in state.items() if "blocks.1." not in k}, "lacks blocks.1"),
        (lambda state: state | {f"blocks.9.{i}": torch.ones(1) for i in range(9)}, "architecture lacks"),
        (lambda state: {k: v * torch.nan for k, v in state.items()}, "not finite"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, message, job, tmp_path):
    torch.save(change(timm.create_model("test_vit").state_dict()), tmp_path / "other.pt")
    with pytest.raises(clbench.UserError, match=message):
        job.run(backbone=f"test_vit={tmp_path / 'other.pt'}")


@pytest.mark.skipif(not has_bfloat16(CPU), reason="this CPU has no bfloat16")
@pytest.mark.parametrize("backbone", [features.SMALL_BACKBONE, "resnet50.a1_in1k"])
def test_default_features_of_real_images_match_float32(backbone, real_data):
    images = choose_scenario(real_data / "bdd-c" / "bdd-c.toml").scenario.stream().inputs.load()[::300]
    default, exact = (extract(backbone, images, may_round).values for may_round in (True, False))
    assert torch.cosine_similarity(default, exact).min() >= 0.999


def test_the_cache_is_shown_and_trimmed_and_nothing_else_is_deleted(job, cli, refused, tmp_path):
    job.run()
    (mine := tmp_path / "cache" / "images" / "holiday.png").touch()
    assert re.search(r"features +test_vit=vit.safetensors +1 .*\nimages", cli("cache").out)
    cli("cache", "--clear", "--older-than", 1)
    cli("cache", "--clear", "--kind", "images")
    assert (job.run(seed=1).backbone.cached, list(tmp_path.rglob("*.npy"))) == (True, [])
    cli("cache", "--clear")
    assert (job.run(seed=2).backbone.cached, mine.exists()) == (False, True)
    assert "Did you mean 'features'" in refused("cache", "--clear", "--kind", "feature")
