"""From a backbone's name to its weights, its preprocessing and its network."""

import difflib
import json
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from timm.models import PretrainedCfg, get_deprecated_models, get_pretrained_cfg
from torch import nn

from clbench.backbones import weights
from clbench.backbones.backbone import Backbone, Preprocessing
from clbench.backbones.scratch import from_scratch
from clbench.base.errors import UserError
from clbench.base.files import fingerprint
from clbench.data.blobs import Blob, digests
from clbench.data.frames import Frame, Size

SYNTAX = re.compile(
    r"((?P<source>torchvision|hf[-_]hub|local-dir|scratch):)?(?P<model>(?(source)[^=]+?|[\w.-]+))(@(?P<size>[1-9]\d{0,3}))?"
    r"(=(?P<file>.+?)(#(?P<part>[\w.]+))?)?"
)
WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt", ".ckpt", ".npz")
WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")
DECODER_FILE = "decoder.safetensors"


class Request(NamedTuple):
    name: str
    """As results show it: without the folders of local files."""
    model: str
    size: int | None
    file: Path | None
    part: str | None


def find_backbone(
    name: str, preprocess: str = "published", image_size: Callable[[], Size] = lambda: (224, 224)
) -> Backbone:
    """Downloads the weights if need be, but does not load them. Random weights suit the data's
    `image_size`."""
    parts = SYNTAX.fullmatch(name)
    if not parts or parts["model"].endswith(WEIGHTS_SUFFIXES):
        raise UserError(
            f"Cannot understand the backbone {name!r}. Give a timm name, hf-hub:REPOSITORY, "
            "local-dir:FOLDER, torchvision:NAME, scratch:NAME or none. A weights file goes after its "
            "architecture: --set "
            "backbone=resnet50=weights.safetensors."
        )
    source, model = (parts["source"] or "").replace("_", "-"), parts["model"]
    if source == "hf-hub" and model.startswith("timm/") and model[5:] in timm.list_pretrained():
        source, model = "", model[5:]
    if not source:
        model = get_deprecated_models().get(model, model)
    file = Path(parts["file"]).expanduser() if parts["file"] else None
    folder = Path(model).expanduser().resolve() if source == "local-dir" else None
    size = int(parts["size"]) if parts["size"] else None

    def written(model: object, file: object) -> str:
        additions = zip("@=#", (size, file, parts["part"]), strict=True)
        return f"{source and f'{source}:'}{model}" + "".join(
            f"{sign}{text}" for sign, text in additions if text
        )

    request = Request(
        written(folder.name if folder else model, file and file.name), model, size, file, parts["part"]
    )
    finders = {
        "": _from_timm,
        "hf-hub": _from_hub,
        "local-dir": _from_folder,
        "torchvision": _from_torchvision,
    }
    if source != "scratch":
        found = finders[source](request)
    elif file:
        raise UserError(f"{request.name} has random weights. Leave out either scratch: or the file.")
    else:
        found = from_scratch(request.name, model, (size, size) if size else image_size())
    source = written(folder or model, file and file.absolute())
    return replace(found, preprocessing=found.preprocessing.as_in(preprocess), source=source)


def _from_timm(request: Request) -> Backbone:
    model, published = request.model, timm.list_pretrained()
    known = model in published or ("." not in model and timm.is_model(model))
    config = get_pretrained_cfg(model) if known else None
    if config is None or not (request.file or config.hf_hub_id or config.url):
        guesses = ", ".join(difflib.get_close_matches(model, published, cutoff=0.5))
        raise UserError(
            f"timm has no pretrained backbone {model!r}. "
            + (f"Did you mean {guesses}?" if guesses else "timm.list_pretrained() gives the names.")
        )
    names = [config.hf_hub_filename] if config.hf_hub_filename else WEIGHTS_FILES
    file = request.file or _downloaded(
        request.name,
        lambda: _hub_file(config.hf_hub_id, *names) if config.hf_hub_id else _torch_hub_file(str(config.url)),
    )
    return _timm_backbone(request, model, config.to_dict(), {}, file)


def _from_hub(request: Request) -> Backbone:
    config = _downloaded(request.name, lambda: _hub_file(request.model, "config.json"))
    description = _description(config, request)
    file = request.file or _downloaded(request.name, lambda: _hub_file(request.model, *WEIGHTS_FILES))
    return _timm_backbone(request, *description, file)


def _from_folder(request: Request) -> Backbone:
    folder = Path(request.model).expanduser()
    description = _description(folder / "config.json", request)
    files = [folder / name for name in WEIGHTS_FILES if (folder / name).exists()][:1]
    files = (
        [request.file]
        if request.file
        else files or [f for f in folder.iterdir() if f.suffix in WEIGHTS_SUFFIXES]
    )
    if len(files) != 1:
        raise UserError(f"{folder} holds {len(files)} files of weights. Name one: local-dir:{folder}=FILE.")
    found = _timm_backbone(request, *description, files[0])
    if not (decoder := folder / DECODER_FILE).exists():
        return found
    return replace(
        found, weights=fingerprint(found.weights, _digest(decoder, None)), files=(*found.files, decoder)
    )


def _description(file: Path, request: Request) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The architecture, preprocessing and arguments in the config.json of a timm repository."""
    try:
        config = json.loads(file.read_bytes())
        timm.model_entrypoint(config["architecture"])
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise UserError(
            f"{request.name} is no timm model: its config.json is missing, or names no architecture that "
            "timm knows. Name a timm architecture and its weights instead, in the form NAME=FILE."
        ) from error
    given = {**PretrainedCfg().to_dict(), **config.get("pretrained_cfg", config)}
    return (
        config["architecture"],
        given | {"architecture": config["architecture"], "bands": config.get("bands", ())},
        config.get("model_args", {}),
    )


def _timm_backbone(
    request: Request, model: str, config: dict[str, Any], arguments: dict[str, Any], file: Path
) -> Backbone:
    size, published = request.size, not request.file and model == request.model

    def resized(network: Any) -> Any:
        if size and hasattr(network, "set_input_size"):
            network.set_input_size(img_size=(size, size))
        return network

    def create(**options: Any) -> Any:
        overlay = {"file": str(file), "custom_load": file.suffix == ".npz"}
        return timm.create_model(
            model, pretrained_cfg_overlay=overlay, **{**arguments, "num_classes": 0, **options}
        )

    def construct() -> nn.Module:
        if published or file.suffix == ".npz":
            return resized(create(pretrained=True))  # type: ignore[no-any-return]
        network: nn.Module = create()
        state = weights.part_for(network, weights.read(file), file, request.part)
        if not weights.fits(network, state):
            if size and weights.fits(trained_at_size := resized(create()), state):
                weights.load(trained_at_size, state, file)
                return trained_at_size  # type: ignore[no-any-return]
            if convert := getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None):
                state = convert(state, network)  # from the names and shapes of the authors' own code
        weights.load(network, state, file)
        return resized(network)  # type: ignore[no-any-return]

    _, height, width = config["input_size"]
    share, mode, mean = config["crop_pct"] or 0.875, config["crop_mode"] or "center", tuple(config["mean"])
    fill = tuple(round(255 * value) if mode == "border" else 0 for value in mean)
    frame = Frame(
        (int(height / share), int(width / share)), (height, width), config["interpolation"], mode, fill
    )
    architecture = config["architecture"] + (f"+{fingerprint(arguments)[:8]}" if arguments else "")
    preprocessing = Preprocessing(frame, mean, tuple(config["std"]), tuple(config.get("bands", ()))).at(size)
    digest = _digest(file, request.part)
    return Backbone(
        request.name, architecture, digest, preprocessing, construct, files=(file,), timm=(model, arguments)
    )


def _from_torchvision(request: Request) -> Backbone:
    model, _, tag = request.model.partition(".")
    models = torchvision.models.list_models(torchvision.models)
    if model not in models:
        raise UserError(f"torchvision has no model {model!r}. Choose from: {', '.join(models)}.")
    choices = torchvision.models.get_model_weights(model).__members__
    if (chosen := choices.get(tag.upper() or "DEFAULT")) is None:
        raise UserError(f"torchvision has no weights {tag!r} for {model}. Choose from: {', '.join(choices)}.")
    file = request.file or _downloaded(request.name, lambda: _torch_hub_file(chosen.url))
    t = chosen.transforms()
    frame = Frame((t.resize_size[0],) * 2, (t.crop_size[0],) * 2, t.interpolation.value)
    options: dict[str, Any] = {"image_size": t.crop_size[0]} if model.startswith("vit") else {}
    mean, std = tuple(t.mean), tuple(t.std)
    if model in ("googlenet", "inception_v3"):
        # With their published weights, torchvision has these two convert their input to this normalisation.
        options, mean, std = {"aux_logits": False, "init_weights": False}, (0.5,) * 3, (0.5,) * 3

    def construct() -> nn.Module:
        network: nn.Module = torchvision.models.get_model(model, **options)
        layers = [
            name for name, module in network.named_modules() if isinstance(module, nn.Linear | nn.Conv2d)
        ]
        network.set_submodule(layers[-1], nn.Identity())
        # DenseNet's published files have norm.1 and conv.2 where the layers are called norm1 and conv2.
        state = {
            re.sub(r"(denselayer\d+\.\w+)\.([12])\.", r"\1\2.", k): v for k, v in weights.read(file).items()
        }
        weights.load(network, weights.part_for(network, state, file, request.part), file)
        return network

    preprocessing = Preprocessing(frame, mean, std).at(request.size)
    return Backbone(
        request.name, f"torchvision:{model}", _digest(file, request.part), preprocessing, construct
    )


def _hub_file(repository: str, *names: str) -> str:
    """The first of these files that a Hugging Face repository has. What is in the cache needs no network."""
    repository, _, revision = repository.partition("@")
    for name in names:
        if isinstance(found := try_to_load_from_cache(repository, name, revision=revision or None), str):
            return found
    try:
        return hf_hub_download(repository, names[0], revision=revision or None)
    except EntryNotFoundError as error:
        if len(names) == 1 or isinstance(error, LocalEntryNotFoundError):
            raise
        return _hub_file(f"{repository}@{revision}", *names[1:])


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
            f"Check the connection, or get the file elsewhere and name the model as {name}=FILE."
        ) from error


def _digest(file: Path, part: str | None) -> str:
    (digest,) = digests([Blob.file(file)])
    return fingerprint(digest, part) if part else digest
