"""The cache of frozen features. Each image meets a backbone once, whatever its stream, task, seed or
strategy.

A backbone's folder holds numbered shards. Each has the features of some images, and the keys of those images.
A shard that was extracted for inner layers has those of every block too, so it serves any number of them.
"""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from clbench.backbones import inner
from clbench.backbones.backbone import Backbone
from clbench.backbones.extraction import Extractor, Plan
from clbench.base.errors import UserError
from clbench.base.files import atomic, cache_dir, cached, fingerprint, locked, reading_cache
from clbench.base.progress import bar, duration, note
from clbench.compute.hardware import fast_precisions, require_memory
from clbench.contract.scenario import Rows
from clbench.data.inputs import Inputs
from clbench.records.schema import BackboneInfo

EXTRACTION_VERSION = 3
SHARD = 512
"""Images for each device in a shard: the most that an interruption can cost."""
PROBE = 16
"""Images on which a 16-bit type must match float32 before it is used."""
FORECAST_AFTER = 8
SMALL_BACKBONE, SMALL_PARAMETERS = "vit_small_patch16_224.augreg_in21k_ft_in1k", 30e6


@dataclass(frozen=True)
class Features:
    values: Tensor
    seconds: float
    """What the extraction cost, whenever it took place."""
    decoding_seconds: float
    backbone: BackboneInfo
    flops: int
    """For one image."""


class FeatureCache:
    def __init__(
        self,
        backbone: Backbone,
        inputs: Inputs,
        devices: list[torch.device],
        may_round: bool,
        inner_layers: int = 0,
    ) -> None:
        self.backbone, self.inputs, self.extractor = backbone, inputs, Extractor(backbone, devices)
        self.precisions = fast_precisions(devices[0]) if may_round else []
        self.folder = cache_dir() / "features" / fingerprint(EXTRACTION_VERSION, backbone.identity)
        self.places: dict[bytes, tuple[Path, int]] = {}
        """The shard and the row in it, by the key of an image."""
        self.read: set[Path] = set()
        self.extracted = 0
        self.plan = self._plan()
        self.inner_layers = min(inner_layers, len(self.plan.blocks))
        self.columns = inner.columns(self.plan.blocks, inner_layers)
        self.keys = [hashlib.sha256(key + self.plan.precision.encode()).digest()[:16] for key in inputs.keys]

    def features(self, needed: Rows | None = None) -> Features:
        """The inner layers come first, and the usual features last. Rows that are not `needed` are unset."""
        inside = len(self.columns)
        size = 4 * len(self.keys) * (inside + self.plan.width)
        require_memory(torch.device("cpu"), size, "Use a backbone with fewer features, or fewer images.")
        rows = range(len(self.keys)) if needed is None else sorted(needed.tolist())
        if missing := self._missing(rows):
            self._extract(rows, missing)
        else:
            note(f"Using the cached features of {self.backbone.name}.")

        by_shard = defaultdict(list)
        for row in rows:
            path, place = self.places[self.keys[row]]
            by_shard[path].append((row, place))
        values, seconds, decoding, devices = (
            torch.empty(len(self.keys), inside + self.plan.width),
            0.0,
            0.0,
            set(),
        )
        for path, pairs in by_shard.items():
            ours, theirs = torch.tensor(pairs).T
            with reading_cache(path), safe_open(path, "pt") as shard:
                values[ours, inside:], facts = shard.get_tensor("features")[theirs], shard.metadata()
                if inside:
                    values[ours, :inside] = (
                        shard.get_tensor("inner")[theirs].index_select(1, self.columns).float()
                    )
                seconds += len(pairs) * float(facts["seconds"])
                decoding += len(pairs) * float(facts["decoding"])
                devices.add(facts["device"])
        info = self.backbone.describe(
            self.plan.precision,
            parameters=self.plan.parameters,
            extracted_on=", ".join(sorted(devices)),
            cached=not self.extracted,
            inner_layers=self.inner_layers,
            width=self.plan.width,
        )
        return Features(values, seconds, decoding, info, self.plan.flops)

    def _plan(self) -> Plan:
        """One precision for all of these images. Their keys choose the probe, so their order does not
        matter."""
        probe = sorted({key: row for row, key in enumerate(self.inputs.keys)}.items())[
            : PROBE if self.precisions else 1
        ]
        path = (
            self.folder
            / f"plan-{fingerprint([key.hex() for key, _ in probe], self.precisions, Plan._fields)[:16]}.json"
        )

        def write(part: Path) -> None:
            images = torch.from_numpy(self.inputs.take([row for _, row in probe]))
            plan = self.extractor.plan(images, self.precisions)
            part.write_text(json.dumps({"backbone": self.backbone.name, "plan": plan}))

        cached(path, write)
        with reading_cache(path):
            return Plan(*json.loads(path.read_bytes())["plan"])

    def _missing(self, rows: Sequence[int]) -> list[int]:
        """One row for each of these images that no shard holds, as the folder is now."""
        for path in sorted(
            set(self.folder.glob("[!.]*.safetensors")) - self.read, key=lambda p: (len(p.name), p.name)
        ):
            with reading_cache(path), safe_open(path, "np") as shard:
                serves = not self.inner_layers or "inner" in shard.keys()  # noqa: SIM118
                for place, key in enumerate(shard.get_tensor("keys") if serves else ()):
                    self.places.setdefault(key.tobytes(), (path, place))
            self.read.add(path)
        return list({self.keys[row]: row for row in rows if self.keys[row] not in self.places}.values())

    def _extract(self, rows: Sequence[int], missing: list[int]) -> None:
        # Where most images are new, all are decoded, since other backbones and strategies can use that too.
        decoded = range(len(self.keys)) if 2 * len(missing) > len(self.keys) else missing
        inputs = self.inputs if len(decoded) == len(self.keys) else self.inputs.subset(missing, partial=True)
        pixels, position = inputs.load(), {self.keys[row]: index for index, row in enumerate(decoded)}
        decoding = inputs.preparation_seconds() / len(decoded)
        self.extractor.load(len(missing))
        size = SHARD * len(self.extractor.workers)
        with bar("Features", len(missing), "image") as self.progress:
            for wait, start in product(
                (False, True), range(0, len(rows), size)
            ):  # concurrent runs share the work
                block = rows[start : start + size]
                if all(self.keys[row] in self.places for row in block):
                    continue
                with locked(self.folder / self.keys[block[0]].hex(), wait) as ours:
                    if ours and (keys := [self.keys[row] for row in self._missing(block)]):
                        self._write_shard(
                            keys, torch.from_numpy(pixels[[position[key] for key in keys]]), decoding
                        )
        if self._missing(rows):
            raise UserError(f"{self.folder} was cleared during the extraction. Run the command again.")

    def _write_shard(self, keys: list[bytes], images: Tensor, decoding: float) -> None:
        start, parts, on_cpu = time.perf_counter(), [], self.extractor.workers[0].device.type == "cpu"
        for part in images.split(FORECAST_AFTER if on_cpu else len(images)):
            parts.append(self.extractor.embed(part, self.plan.precision, bool(self.inner_layers)))
            self.progress.update(len(part))
            if on_cpu and not self.extracted and len(parts) == 1 and len(images) > FORECAST_AFTER:
                self._forecast((time.perf_counter() - start) / FORECAST_AFTER)
        values, *blocks = (torch.cat(layer) for layer in zip(*parts, strict=True))
        tensors = {"features": values} | ({"inner": torch.cat(blocks, 1)} if blocks else {})
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            remedy = (
                "Use --set precision=float32" if self.plan.precision == "float16" else "Check its weights"
            )
            raise UserError(f"{self.backbone.name} gives features that are not finite. {remedy}.")
        each = (time.perf_counter() - start) / len(keys)
        facts = {"seconds": str(each), "decoding": str(decoding), "device": self.extractor.hardware}
        index = torch.from_numpy(np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), -1).copy())
        with locked(self.folder / "numbering"):
            names = (self.folder / f"{number}.safetensors" for number in count(len(self.read)))
            with atomic(next(path for path in names if not path.exists())) as target:
                target.write_bytes(save(tensors | {"keys": index}, facts))
        self.extracted += len(keys)

    def _forecast(self, seconds_each: float) -> None:
        advice = f" A smaller backbone is faster, and gives other scores: --set backbone={SMALL_BACKBONE}"
        images = int(self.progress.total or 0)
        note(
            f"Extracting the features of {images:,} images with {self.backbone.name} will take about "
            f"{duration(seconds_each * images)} on this CPU, "
            f"once.{advice if self.plan.parameters > SMALL_PARAMETERS else ''}"
        )
