"""Runs a frozen backbone over images, on every device that it is given."""

from contextlib import nullcontext
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor, nn

from clbench.backbones import inner
from clbench.backbones.backbone import Backbone
from clbench.base.errors import UserError
from clbench.base.progress import note
from clbench.compute.compilation import Compiler
from clbench.compute.flops import Flops
from clbench.compute.hardware import device_name, is_out_of_memory, to_device
from clbench.compute.kernels import choose_attention, streamline

LEAST_COSINE = 0.9995
"""Between a 16-bit type and float32, on the probe. It leaves room for most other images to reach 0.999."""
COMPILE_FROM = 100_000
"""Images on CUDA. Fewer are done before compilation would be."""


class Plan(NamedTuple):
    precision: str
    width: int
    parameters: int
    flops: int
    """For one image."""
    blocks: list[int]
    """The number of features that each block gives."""


class Worker:
    """The backbone on one device."""

    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        self.backbone, self.device = backbone, device
        self.compiler: Compiler | None = None

    @cached_property
    def parts(self) -> tuple[nn.Module, nn.Module]:
        preprocess = self.backbone.preprocess(torch.channels_last).to(self.device)
        return preprocess, streamline(self.backbone.network(self.device), self.device)

    def embed(self, images: Tensor, precision: str, whole_batch: bool, with_inner: bool) -> list[Tensor]:
        """The features, and then those of each block."""
        preprocess, network = self.parts
        choose_attention(network, self.device, precision)
        current = torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
        compiler = self.compiler if whole_batch and not with_inner else None
        with current, torch.no_grad(), inner.tapped(network if with_inner else nn.Module()) as found:
            x = preprocess(to_device(images, self.device).permute(0, 3, 1, 2))
            with torch.autocast(self.device.type, getattr(torch, precision), enabled=precision != "float32"):
                features: Tensor = compiler(network, x) if compiler else network(x)
        return [features.float(), *found]


class Extractor:
    def __init__(self, backbone: Backbone, devices: list[torch.device]) -> None:
        self.name = backbone.name
        names = [device_name(device) for device in devices]  # other models of GPU would round differently
        self.workers = [
            Worker(backbone, d) for d, name in zip(devices, names, strict=True) if name == names[0]
        ]
        self.batch_size = 4 if devices[0].type == "cpu" else 256

    @property
    def hardware(self) -> str:
        name, count = device_name(self.workers[0].device), len(self.workers)
        return name if count == 1 else f"{count} x {name}"

    def load(self, images: int) -> None:
        """Loads the weights for so many images, which is no extraction time. A further GPU that is full is
        left out."""
        del self.workers[-(-images // self.batch_size) :]
        for worker in self.workers[:]:
            try:
                worker.parts  # noqa: B018
            except RuntimeError as error:
                if worker is self.workers[0] or not is_out_of_memory(error):
                    raise
                self.workers.remove(worker)
            if worker.device.type == "cuda" and images >= COMPILE_FROM * len(self.workers):
                worker.compiler = Compiler()

    def embed(self, images: Tensor, precision: str, with_inner: bool = False) -> list[Tensor]:
        """The features, and then those of each block if they are asked for.

        The devices take batches in turn, and work side by side because no result is read before the end.
        """
        while True:
            try:
                parts = [
                    worker.embed(batch, precision, len(batch) == self.batch_size, with_inner)
                    for batch, worker in zip(images.split(self.batch_size), cycle(self.workers))
                ]
                return [torch.cat([part.cpu() for part in layer]) for layer in zip(*parts, strict=True)]
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self._make_room(len(images))

    def _make_room(self, images: int) -> None:
        if min(self.batch_size, images) > 1:
            self.batch_size = min(self.batch_size, images) // 2
            note(f"Out of memory. Extracting {self.batch_size} images at a time instead.")
        elif len(self.workers) > 1:
            del self.workers[1:]
        else:
            raise UserError(
                f"{self.name} does not fit into the memory of {self.workers[0].device}, even for one image. "
                "Stop other programs there, or choose a smaller backbone."
            )

    def plan(self, probe: Tensor, precisions: list[str]) -> Plan:
        """Uses the first of `precisions` that leaves the features of the probe's images as they are."""
        others, self.workers = self.workers[1:], self.workers[:1]
        try:
            self.workers[0].parts  # noqa: B018
            with (flops := Flops()).counting():
                (exact, *blocks), precision = self.embed(probe, "float32", with_inner=True), "float32"
        except (AssertionError, RuntimeError) as error:
            raise UserError(f"{self.name} cannot run: {error}\nChoose another backbone.") from error
        parameters = sum(parameter.numel() for parameter in self.workers[0].parts[1].parameters())
        for fast in precisions:
            cosine = torch.cosine_similarity(exact, self.embed(probe, fast)[0]).min().item()
            if cosine >= LEAST_COSINE:
                precision = fast
                break
        if precisions and precision == "float32":
            note(f"Using float32: {fast} changes these features too much (cosine {cosine:.4f}).")
            del self.workers[0].parts  # its attention was chosen for bfloat16
        self.workers += others
        return Plan(
            precision,
            exact.shape[1],
            parameters,
            flops.total // len(probe),
            [block.shape[1] for block in blocks],
        )
