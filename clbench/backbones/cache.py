"""The frozen-feature cache: each image meets a backbone once, whatever the task, seed or strategy."""

import json
import time
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from clbench.backbones.backbone import Backbone
from clbench.base.errors import UserError
from clbench.base.files import cache_dir, cached, fingerprint, reading_cache
from clbench.base.progress import bar, duration, note
from clbench.compute.compilation import Compiler
from clbench.compute.hardware import device_name, has_bfloat16, require_memory
from clbench.compute.kernels import choose_attention, streamline
from clbench.contract.scenario import Rows
from clbench.records.schema import BackboneInfo

EXTRACTION_VERSION = 2
SHARD = 512
"""Rows per cache file: the most that an interruption can cost."""
PROBE = 16
"""Images on which bfloat16 must match float32 before it is used."""
LEAST_COSINE = 0.9995
"""On the probe. It leaves room for the other images to reach 0.999."""
COMPILE_FROM = 100_000
"""Images on CUDA. Fewer are done before compilation would be."""
FORECAST_AFTER = 2
SMALL_BACKBONE, SMALL_PARAMETERS = "vit_small_patch16_224.augreg_in21k_ft_in1k", 30e6


@dataclass(frozen=True)
class Features:
    values: Tensor
    seconds: float
    """What the extraction cost, whenever it took place."""
    backbone: BackboneInfo


class Extractor:
    def __init__(self, backbone: Backbone, images: Tensor, device: torch.device, may_round: bool) -> None:
        self.backbone, self.images, self.device = backbone, images, device
        self.may_round = may_round and has_bfloat16(device)
        self.batch_size = 4 if device.type == "cpu" else 256
        self.preprocess = backbone.preprocess(torch.channels_last).to(device)
        self.extracted = 0
        self.compiler = Compiler() if device.type == "cuda" and len(images) >= COMPILE_FROM else None

    def features(self, images_fingerprint: str, needed: Rows | None = None) -> Features:
        """Rows that are not `needed` may be left unset."""
        key = fingerprint(EXTRACTION_VERSION, images_fingerprint, self.backbone.identity, self.may_round)
        folder = cache_dir() / "features" / key
        plan_file = cached(folder / "plan.json", lambda part: part.write_text(json.dumps(self._plan())))
        with reading_cache(folder):
            plan = json.loads(plan_file.read_text())
        size = 4 * len(self.images) * plan["width"]
        require_memory(torch.device("cpu"), size, "Use a backbone with fewer features, or fewer images.")
        starts = (
            range(0, len(self.images), SHARD)
            if needed is None
            else np.unique(needed // SHARD * SHARD).tolist()
        )
        shards = {start: folder / f"{start}.safetensors" for start in starts}
        if missing := [start for start, path in shards.items() if not path.exists()]:
            self.left = sum(len(self.images[start : start + SHARD]) for start in missing)
            with bar("Features", self.left, "image") as self.progress:
                for wait, start in product((False, True), missing):  # concurrent runs share the shards
                    cached(shards[start], partial(self._write_shard, start, plan), wait)
        else:
            note(f"Using the cached features of {self.backbone.name}.")

        values, seconds, devices = torch.empty(len(self.images), plan["width"]), 0.0, set()
        for start, path in shards.items():
            with reading_cache(path), safe_open(path, "pt") as shard:
                values[start : start + SHARD] = shard.get_tensor("features")
                seconds += float(shard.metadata()["seconds"])
                devices.add(shard.metadata()["device"])
        info = self.backbone.describe(
            plan["precision"],
            parameters=plan["parameters"],
            extracted_on=", ".join(sorted(devices)),
            cached=not self.extracted,
        )
        return Features(values, seconds, info)

    @cached_property
    def network(self) -> nn.Module:
        return streamline(self.backbone.network(self.device), self.device)

    def _embed(self, images: Tensor, precision: str) -> Tensor:
        network = self.network
        choose_attention(network, self.device, precision)
        x = self.preprocess(images.to(self.device).permute(0, 3, 1, 2))
        rounding = torch.autocast(self.device.type, torch.bfloat16, enabled=precision == "bfloat16")
        with torch.no_grad(), rounding:
            features: Tensor = (
                self.compiler(network, x) if self.compiler and len(x) == self.batch_size else network(x)
            )
        return features.float()

    def _plan(self) -> dict[str, str | int]:
        """Chooses the precision once, so that all the shards of an entry agree."""
        count = min(PROBE if self.may_round else 1, len(self.images))
        probe = self.images[torch.linspace(0, len(self.images) - 1, count, dtype=torch.float64).long()]
        try:
            exact, precision = self._embed(probe, "float32"), "float32"
        except (AssertionError, RuntimeError) as error:
            raise UserError(f"{self.backbone.name} cannot run: {error}\nChoose another backbone.") from error
        parameters = sum(parameter.numel() for parameter in self.network.parameters())
        if self.may_round:
            cosine = torch.cosine_similarity(exact, self._embed(probe, "bfloat16")).min().item()
            if cosine >= LEAST_COSINE:
                precision = "bfloat16"
            else:
                note(f"Using float32: bfloat16 changes these features too much (cosine {cosine:.4f}).")
                del self.network  # its attention was chosen for bfloat16
        return {"precision": precision, "width": exact.shape[1], "parameters": parameters}

    def _write_shard(self, first: int, plan: dict[str, str | int], target: Path) -> None:
        self.network  # noqa: B018  (loading is not extraction time)
        start, parts = time.perf_counter(), []
        for images in self.images[first : first + SHARD].to(self.device).split(self.batch_size):
            parts.append(self._embed(images, str(plan["precision"])))
            self.progress.update(len(images))
            if self.device.type == "cpu" and not self.extracted and len(parts) == FORECAST_AFTER:
                seconds = (time.perf_counter() - start) / (FORECAST_AFTER * self.batch_size)
                self._forecast(seconds * self.left, int(plan["parameters"]))
        values = torch.cat(parts).cpu()
        if not values.isfinite().all():
            raise UserError(f"{self.backbone.name} gives features that are not finite. Check its weights.")
        facts = {"seconds": str(time.perf_counter() - start), "device": device_name(self.device)}
        target.write_bytes(save({"features": values}, facts))
        self.extracted += len(values)

    def _forecast(self, seconds: float, parameters: int) -> None:
        advice = f" A smaller backbone is faster, and gives other scores: --set backbone={SMALL_BACKBONE}"
        note(
            f"Extracting the features of {self.left:,} images with {self.backbone.name} will take about "
            f"{duration(seconds)} on this CPU, once.{advice if parameters > SMALL_PARAMETERS else ''}"
        )
