"""Applies a finished run's model to new images."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError, safe_open
from torch import Tensor

from clbench.base.errors import UserError
from clbench.base.progress import bar
from clbench.base.settings import neutral_values, validate
from clbench.compute.determinism import exact_kernels, seeded
from clbench.compute.devices import choose_device
from clbench.compute.hardware import explaining_limits, fast_precisions
from clbench.contract.packing import unpack
from clbench.contract.specs import StrategySpec
from clbench.contract.strategy import Context, Start, StartConfig, Strategy, Task
from clbench.data.bands import Spectrum, standardised
from clbench.data.blobs import Blob, cores
from clbench.data.colours import Colours, Raster, to_rgb
from clbench.data.decoding import decode, read
from clbench.data.images import fit
from clbench.discovery import registry
from clbench.engine.adaptation import adapted
from clbench.engine.growth import Visit, restore
from clbench.engine.job import flattened
from clbench.engine.keeping import MODEL_FORMAT
from clbench.engine.loop import evaluation_seed
from clbench.engine.questions import CPU_IMAGE_BATCH, EVAL_BATCH
from clbench.records.schema import Record
from clbench.records.store import Results

if TYPE_CHECKING:
    from clbench.backbones.backbone import Backbone
    from clbench.backbones.extraction import Extractor

LUMINANCE = np.array([0.299, 0.587, 0.114])


class Model:
    """What `clbench.load` returns.

    Its methods take a list of image files, Pillow images or uint8 arrays (height, width, channels). If the
    scenario held features, they take an array of those.
    """

    def __init__(self, record: Record, results: Results, device: str = "auto") -> None:
        self.record, self.classes, self.device = record, record.scenario.classes, choose_device(device)
        path = results.model_path(record.run_id)
        try:
            with safe_open(path, "pt") as file:
                self._about = json.loads(file.metadata()["clbench"])
                self._tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (FileNotFoundError, SafetensorError) as error:
            fault = f"has a damaged model, {path}" if path.exists() else "has kept no model"
            raise UserError(
                f"Run {record.run_id} {fault}. Run it again with --force --keep-model."
            ) from error
        if self._about["format"] > MODEL_FORMAT:
            raise UserError(f"{path} comes from a later clbench. Upgrade clbench.")
        with exact_kernels(self.device), explaining_limits(self.device), seeded(0, self.device):
            self._backbone = self._find_backbone()
            *earlier, last = self._about["stages"]
            for stage in earlier:
                assert self._backbone
                self._strategy(stage)
                self._backbone = adapted(self._backbone, self._encoder.network)
            self.strategy = self._strategy(last)
        del self._tensors

    def classify(self, images: Sequence[Any]) -> list[str]:
        """The name of each image's class."""
        return [self.classes[index] for index in self.scores(images).argmax(1)]

    def scores(self, images: Sequence[Any]) -> NDArray[Any]:
        """A score for each image and class. Classes that the run ruled out have minus infinity."""
        if self.record.scenario.kind != "classification":
            raise UserError(f"{self.record.strategy.name} has learnt no classes. Embed the images instead.")
        scores = self._answers(self.strategy.classify, images)
        if trained := self._about["trained_classes"]:
            scores[:, np.setdiff1d(range(len(self.classes)), trained)] = -np.inf
        return scores

    def embed(self, images: Sequence[Any]) -> NDArray[Any]:
        """Each image's representation: the strategy's, or else the features that it is given."""
        if type(self.strategy).embed is not Strategy.embed:
            return self._answers(self.strategy.embed, images)
        if len(self.strategy.context.shape) > 1:
            raise UserError(f"{self.record.strategy.name} has no method embed. Add one, or classify instead.")
        return self._answers(lambda x: x, images)

    def _find_backbone(self) -> "Backbone | None":
        if not (self._about["backbone"] and self.record.backbone):
            return None
        from clbench.backbones.catalog import find_backbone

        source, preprocess, framed = self._about["backbone"]
        found = find_backbone(source, preprocess, lambda: tuple(self._about["shape"][:2]))
        if found.weights != self.record.backbone.weights:
            raise UserError(
                f"The weights of {source} have changed since the run. Restore them, or run it again."
            )
        return replace(found.for_bands(self._about["stages"][-1]["context"].get("bands", ())), framed=framed)

    def _strategy(self, stage: dict[str, Any]) -> Strategy:
        spec = StrategySpec(**stage["spec"])
        if spec.version != "0":  # a registered one, which may have moved within its package
            spec = registry.installed().strategy(spec.name)
        strategy, code = registry.load(spec, Strategy)  # type: ignore[type-abstract]
        if (version := registry.recorded_version(spec, strategy, code)) != stage["version"]:
            raise UserError(
                f"This model was trained by version {stage['version']} of {spec.name}, which is now "
                f"{version} and might use it wrongly. Restore that code, or run the strategy again."
            )
        config = validate(strategy.Config, neutral_values(strategy.Config) | stage["settings"], spec.name)
        given = stage["context"] | {"shape": tuple(stage["context"]["shape"])}
        context = Context(
            self.device,
            **given,
            backbone=self._trainable if self._backbone else None,
            start=self._start if isinstance(config, StartConfig) and config.start else None,
        )
        history = [Visit(Task(*task), *rest) for task, *rest in stage["history"]]

        def load(fresh: Strategy) -> None:
            state = unpack(stage["state"], self._tensor, self.device)
            with seeded(evaluation_seed(self.record.seed, len(self.record.scenario.tasks) - 1), self.device):
                fresh.load_model_state(state)

        return restore(strategy(config, context), load, stage["layout"], history, strategy.training_only)

    def _start(self) -> Start:
        from clbench.backbones.start import start_of

        assert self._backbone
        return start_of(self._backbone)

    def _trainable(self) -> tuple[torch.nn.Module, int]:
        assert self._backbone
        self._encoder: Any
        self._encoder, width = self._backbone.trainable(self.device)
        return self._encoder, width

    def _tensor(self, name: str, on_cpu: bool) -> Tensor:
        if name not in self._tensors and self._backbone:
            weights = self._backbone.network(torch.device("cpu")).state_dict()
            self._tensors |= {f"pretrained:{key}": weight for key, weight in weights.items()}
        tensor: Tensor = self._tensors[name]
        # After a run on the CPU nothing tells which tensors belong on the host, but a generator's state does.
        on_host = on_cpu and (
            self.record.environment.device != "cpu" or (tensor.dtype, tensor.ndim) == (torch.uint8, 1)
        )
        return tensor.to("cpu" if on_host else self.device, copy=True)

    def _answers(self, method: Callable[[Tensor], Tensor], images: Sequence[Any]) -> NDArray[Any]:
        if isinstance(images, str | Path | Image.Image) or not len(images):
            raise UserError("Give a list of one or more images.")
        with exact_kernels(self.device), explaining_limits(self.device), self.strategy.evaluating():
            answers = [method(self._given(x)).cpu() for x in self._batches(images)]
        values = torch.cat(answers)
        if values.isnan().any():
            raise UserError("The model's answer is not a number. Check the inputs for NaN and infinity.")
        return values.to(torch.promote_types(values.dtype, torch.float32)).numpy()

    def _batches(self, images: Sequence[Any]) -> Iterator[Tensor]:
        size = CPU_IMAGE_BATCH if self.device.type == "cpu" else EVAL_BATCH
        with bar("Predicting", len(images), "image") as progress, ThreadPoolExecutor(cores()) as pool:
            for start in range(0, len(images), size):
                part = images[start : start + size]
                yield torch.from_numpy(np.stack(list(pool.map(self._sample, part))))
                progress.update(len(part))

    def _sample(self, given: Any) -> NDArray[Any]:
        """As the scenario would have loaded it."""
        shape = tuple(self._about["shape"])
        if len(shape) == 1:
            if isinstance(given, str | Path) or np.shape(given) != shape:
                raise UserError(
                    f"This run was trained on rows of {shape[0]} features, not on images. Give such rows to "
                    "clbench.load(RUN).classify."
                )
            return np.asarray(given, np.float32)
        height, width, channels = shape
        frame = self._backbone.preprocessing.frame if self._backbone and self._backbone.framed else None
        pixels = fit(self._pixels(given), width, height, frame)
        return (
            pixels
            if channels == pixels.shape[2]
            else (pixels @ LUMINANCE).round().astype(np.uint8)[..., None]
        )

    def _pixels(self, given: Any) -> NDArray[Any]:
        colours = self._about["colours"]
        if self.strategy.context.bands:
            return self._bands(given, [Spectrum(*found[-1]) for found in colours])
        if isinstance(given, str | Path):
            if len(colours) > 1:
                raise UserError(
                    "This run's images were read with bands or ranges that differ by source. Convert the new "
                    "ones to 8-bit RGB arrays, and give those to clbench.load(RUN)."
                )
            bands, *rest = colours[0] if colours else [None]
            return decode(Blob.file(Path(given)), Colours(bands and tuple(bands), *rest), rotate=True).pixels
        values = np.atleast_3d(np.asarray(given.convert("RGB") if isinstance(given, Image.Image) else given))
        if values.dtype != np.uint8 or values.ndim != 3 or values.shape[2] not in (1, 3):
            raise UserError(
                f"An image has the type {values.dtype} and the shape {values.shape}. Give uint8 "
                f"values in the shape (height, width, 1 or 3)."
            )
        return to_rgb("given", Raster(values), Colours()).pixels

    def _bands(self, given: Any, sensors: Sequence[Spectrum]) -> NDArray[Any]:
        """The type and number of an image's bands tell which sensor's statistics apply."""
        on_disk = isinstance(given, str | Path)
        raster = read(Blob.file(Path(given))) if on_disk else Raster(np.atleast_3d(np.asarray(given)))
        name, kind = str(given) if on_disk else "given", (raster.values.shape[2], raster.values.dtype.name)
        if len(fitting := [by for by in sensors if (by.band_count, by.dtype) == kind] or sensors[:1]) > 1:
            raise UserError(
                f"Several of this run's sensors have {kind[0]} bands of {kind[1]}, so the statistics for "
                f"{name} are in doubt. Standardise it yourself with those in the run's bands.json."
            )
        return standardised(name, raster.values, raster.nodata, fitting[0])

    def _given(self, x: Tensor) -> Tensor:
        """As the runner would have handed it to the strategy."""
        if x.ndim == 2:
            return x.to(self.device)
        if len(self.strategy.context.shape) > 1:
            return x.to(self.device).permute(0, 3, 1, 2)
        if not (self._backbone and self.record.backbone):
            return flattened(x, self._about["pixel_statistics"]).to(self.device)
        recorded = self.record.backbone.precision
        precision = recorded if recorded in fast_precisions(self.device) else "float32"
        count = self.record.backbone.inner_layers
        features, *blocks = self._extractor.embed(x, precision, bool(count))
        if count:
            from clbench.backbones.inner import columns

            chosen = columns([block.shape[1] for block in blocks], count)
            features = torch.cat([torch.cat(blocks, 1)[:, chosen].float(), features], 1)
        return features.to(self.device)

    @cached_property
    def _extractor(self) -> "Extractor":
        from clbench.backbones.extraction import Extractor

        assert self._backbone
        return Extractor(self._backbone, [self.device])
