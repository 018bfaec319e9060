"""From a backbone's name to its weights, its preprocessing and its network."""

import difflib
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from timm.models import get_pretrained_cfg, load_state_dict
from torch import Tensor, nn

from clbench.base.errors import UserError
from clbench.base.progress import some
from clbench.data.blobs import Blob, digests
from clbench.records.schema import BackboneInfo

SYNTAX = re.compile(r"(?P<torchvision>torchvision:)?(?P<model>[\w.-]+)(@(?P<size>[1-9]\d*))?(=(?P<file>.+))?")
WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin")


@dataclass(frozen=True)
class Preprocessing:
    """The evaluation transform that the weights were published with, for whole batches on the device."""

    resize: int
    crop: int
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        size = [self.resize * side // min(height, width) for side in (height, width)]
        x: Tensor = images if images.is_cpu else images.float()  # only the CPU can resize bytes
        x = nn.functional.interpolate(x, size, mode=self.interpolation, antialias=True)
        top, left = (round((side - self.crop) / 2) for side in size)
        x = x[..., top : top + self.crop, left : left + self.crop].float().clamp(0, 255).round()
        mean, std = (
            (255 * torch.tensor([self.mean, self.std])).view(2, 3, 1, 1).to(x.device, non_blocking=True)
        )
        x = (x - mean) / std  # grey broadcasts to RGB
        return x.contiguous(memory_format=torch.channels_last)

    def at(self, size: int | None) -> "Preprocessing":
        return replace(self, resize=self.resize * size // self.crop, crop=size) if size else self


class _Preprocess(nn.Module):
    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.preprocessing = preprocessing

    def forward(self, images: Tensor) -> Tensor:
        return self.preprocessing(images).contiguous()


@dataclass(frozen=True)
class Backbone:
    name: str
    architecture: str
    weights: str
    """SHA-256 of the weights file."""
    preprocessing: Preprocessing
    construct: Callable[[], nn.Module]

    @property
    def identity(self) -> list[Any]:
        return self.describe("").identity

    def describe(self, precision: str, **facts: Any) -> BackboneInfo:
        return BackboneInfo(
            name=self.name,
            architecture=self.architecture,
            weights=self.weights,
            preprocessing=asdict(self.preprocessing),
            precision=precision,
            **facts,
        )

    def trainable(self) -> tuple[nn.Module, int]:
        """A network from uint8 images to features, and their number."""
        network: Any = self.network(torch.device("cpu"))
        network.to(memory_format=torch.contiguous_format)  # Avalanche's plugins take flat views of gradients
        whole = nn.Sequential(_Preprocess(self.preprocessing), network)
        width = whole(torch.zeros(1, 3, 8, 8, dtype=torch.uint8)).shape[1]
        return whole.requires_grad_().train(), width

    def network(self, device: torch.device) -> nn.Module:
        try:
            network = self.construct()
        except UserError:
            raise
        except Exception as error:
            raise UserError(
                f"Cannot load the weights of {self.name}: {str(error)[:400]}\n"
                f"They must be an intact state dict of {self.architecture}."
            ) from error
        return network.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def find_backbone(name: str) -> Backbone:
    """Downloads the weights if need be, but does not load them."""
    parts = SYNTAX.fullmatch(name)
    if not parts or parts["model"].endswith(WEIGHTS_SUFFIXES):
        raise UserError(
            f"Cannot understand the backbone {name!r}. Give a timm name, torchvision:NAME or none. "
            "A weights file goes after its architecture: --set backbone=resnet50=weights.safetensors."
        )
    size = int(parts["size"]) if parts["size"] else None
    file = Path(parts["file"]).expanduser() if parts["file"] else None
    name = f"{name.partition('=')[0]}={file.name}" if file else name
    return (_from_torchvision if parts["torchvision"] else _from_timm)(name, parts["model"], size, file)


def _from_timm(name: str, model: str, size: int | None, local: Path | None) -> Backbone:
    published = timm.list_pretrained()
    known = model in published or ("." not in model and timm.is_model(model))
    config = get_pretrained_cfg(model) if known else None
    if config is None or not (local or config.hf_hub_id):
        guesses = ", ".join(difflib.get_close_matches(model, published, cutoff=0.5))
        raise UserError(
            f"timm has no pretrained backbone {model!r}. "
            + (f"Did you mean {guesses}?" if guesses else "timm.list_pretrained() gives the names.")
        )
    hub = str(config.hf_hub_id), config.hf_hub_filename or "model.safetensors"
    file = local or _downloaded(name, lambda: try_to_load_from_cache(*hub) or hf_hub_download(*hub))

    def construct() -> nn.Module:
        source = {"file": str(file), "custom_load": False}
        network = timm.create_model(model, pretrained=not local, num_classes=0, pretrained_cfg_overlay=source)
        if local:
            _load_all(network, local)
        if size and hasattr(network, "set_input_size"):
            network.set_input_size(img_size=(size, size))  # type: ignore[operator]
        return network

    side = config.input_size[-1]
    preprocessing = Preprocessing(
        int(side / config.crop_pct), side, config.interpolation, tuple(config.mean), tuple(config.std)
    )
    return Backbone(name, str(config.architecture), _digest(file), preprocessing.at(size), construct)


def _from_torchvision(name: str, model: str, size: int | None, local: Path | None) -> Backbone:
    model, _, tag = model.partition(".")
    models = torchvision.models.list_models(torchvision.models)
    if model not in models:
        raise UserError(f"torchvision has no model {model!r}. Choose from: {', '.join(models)}.")
    choices = torchvision.models.get_model_weights(model).__members__
    if (weights := choices.get(tag.upper() or "DEFAULT")) is None:
        raise UserError(f"torchvision has no weights {tag!r} for {model}. Choose from: {', '.join(choices)}.")
    file = local or _downloaded(name, lambda: _torch_hub_file(weights.url))
    t = weights.transforms()
    preprocessing = Preprocessing(
        t.resize_size[0], t.crop_size[0], t.interpolation.value, tuple(t.mean), tuple(t.std)
    ).at(size)

    def construct() -> nn.Module:
        options = {"image_size": t.crop_size[0]} if model.startswith("vit") else {}
        network: nn.Module = torchvision.models.get_model(model, **options)
        last = [n for n, module in network.named_modules() if isinstance(module, nn.Linear)][-1]
        network.set_submodule(last, nn.Identity())
        _load_all(network, file)
        return network

    return Backbone(name, f"torchvision:{model}", _digest(file), preprocessing, construct)


def _torch_hub_file(url: str) -> Path:
    """The place where torchvision itself keeps these weights."""
    file = Path(torch.hub.get_dir()) / "checkpoints" / url.rpartition("/")[2]
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        checksum = torch.hub.HASH_REGEX.search(file.name)
        torch.hub.download_url_to_file(url, str(file), checksum[1] if checksum else None)
    return file


def _downloaded(name: str, download: Callable[[], Any]) -> Path:
    try:
        return Path(download())
    except Exception as error:
        raise UserError(
            f"Cannot download the weights of {name}: {error}\n"
            f"Check the connection, or get the file elsewhere and use --set backbone={name}=FILE."
        ) from error


def _digest(file: Path) -> str:
    return digests([Blob.file(file)])[0]


def _load_all(network: nn.Module, file: Path) -> None:
    """The file may have a classifier to spare, but no layer may stay random or go unused."""
    outcome = network.load_state_dict(load_state_dict(str(file), weights_only=True), strict=False)
    if outcome.missing_keys:
        raise ValueError(f"{file} lacks {some(outcome.missing_keys)}.")
    if len(outcome.unexpected_keys) > 4:  # weight and bias of a head, and of a distillation head
        raise ValueError(f"{file} has layers that the architecture lacks: {some(outcome.unexpected_keys)}.")
