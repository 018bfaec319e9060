"""A scenario, a strategy and their settings: everything that the seeds of one command share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from clbench.base.errors import UserError, unknown
from clbench.base.files import fingerprint
from clbench.base.settings import neutral_keys, neutral_values, validate
from clbench.compute.determinism import exact_kernels, seeded
from clbench.compute.devices import choose_device, companions
from clbench.compute.hardware import explaining_limits, require_memory
from clbench.contract.strategy import FeatureConfig, Start, StartConfig, Strategy
from clbench.data.inputs import Array
from clbench.discovery import libraries, registry
from clbench.discovery.resolve import ChosenScenario
from clbench.protocols.cuts import ClassificationConfig
from clbench.records.schema import BackboneInfo, run_ids

if TYPE_CHECKING:
    from clbench.backbones.backbone import Backbone


@dataclass(frozen=True)
class Prepared:
    """The rows that the strategy will see, and their cost, which a cache hit does not lower."""

    x: Tensor
    data_seconds: float
    features_seconds: float = 0.0
    backbone: BackboneInfo | None = None
    flops: int = 0
    """That the features of one image took."""

    @property
    def inner_features(self) -> int:
        return self.x.shape[1] - self.backbone.width if self.backbone and self.backbone.width else 0


def flattened(images: Tensor, statistics: Sequence[Any]) -> Tensor:
    """The features that `backbone=none` gives."""
    mean, spread = map(torch.tensor, statistics)
    return images.to(torch.float32, copy=True).div_(255).sub_(mean).div_(spread).flatten(1)


class Job:
    """Checks what it can before any work starts. Decoding and extraction wait until a run needs them."""

    def __init__(
        self,
        chosen: ChosenScenario,
        strategy: str | type[Strategy],
        preset: str | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
    ) -> None:
        self.chosen, self.scenario, self.preset = chosen, chosen.scenario, preset
        self.spec = registry.installed().strategy(strategy)
        strategy = self.spec.name
        if self.spec.kind != chosen.spec.kind:
            fitting = [s.name for s in registry.installed().strategies.values() if s.kind == chosen.spec.kind]
            raise UserError(
                f"{strategy} is a {self.spec.kind} strategy, but {chosen.name} is a {chosen.spec.kind} "
                f"scenario. These fit it: {', '.join(fitting) or 'none that is installed'}."
            )
        self.strategy, self.code = registry.load(self.spec, Strategy)  # type: ignore[type-abstract]
        presets = {*self.strategy.presets, *self.scenario.presets}
        if preset and preset not in presets:
            raise unknown("preset", preset, presets)
        fields = self.strategy.Config.model_fields
        defaults = {key: value for key, value in self.scenario.strategy_defaults.items() if key in fields}
        values = {**self.strategy.presets.get(preset or "", {}), **(settings or {})}
        self.config = validate(self.strategy.Config, defaults | values, strategy)
        self.device = choose_device(device)
        self.devices = companions(device, self.device)
        self.deterministic = bool(getattr(self.config, "deterministic", True))

        protocol = (
            self.scenario.config
            if isinstance(self.scenario.config, ClassificationConfig)
            else ClassificationConfig()
        )
        self.eval_every, self.boundaries = protocol.eval_every, protocol.boundaries
        self.stream, self._listing_seconds = chosen.stream(0), chosen.listed[1]
        """The first seed's. Those of other seeds have the same inputs, and as many tasks."""
        self._check_online()
        self.inputs = self.stream.inputs
        self.backbone: Backbone | None = None
        self.preprocess = "published"
        if isinstance(self.config, FeatureConfig):
            # A strategy may have redefined this setting for a purpose of its own.
            self.preprocess = preprocess = (
                self.config.preprocess if "preprocess" in neutral_values(type(self.config)) else "published"
            )
            if not self.stream.inputs.are_images:
                if not self.config.frozen:
                    raise UserError(
                        f"{chosen.name} holds features, but with these settings {strategy} needs images. "
                        "Use its defaults, or a scenario of images."
                    )
                if values.get("backbone", "none") != "none":
                    raise UserError(
                        f"{chosen.name} holds features, not images, so {values['backbone']} cannot be "
                        "applied. Use --set backbone=none."
                    )
                self.config = self.config.model_copy(update={"backbone": "none"})
            elif self.config.pretrained:
                from clbench.backbones.catalog import find_backbone  # timm takes seconds to import

                self.backbone = find_backbone(
                    self.config.backbone, preprocess, lambda: (self.inputs.shape[0], self.inputs.shape[1])
                )
                self.backbone = self.backbone.for_bands(self.inputs.bands)
                if self.config.frozen and not self.backbone.weights:
                    raise UserError(
                        f"{self.backbone.name} has random weights, which {strategy} would not train "
                        f"with these "
                        "settings. Choose a pretrained backbone, or a strategy that trains one, such as er."
                    )
                if framed := self.inputs.framed(self.backbone.preprocessing.frame):
                    self.inputs, self.backbone = framed, replace(self.backbone, framed=True)

            if not self.backbone and preprocess != "published":
                raise UserError(f"preprocess={preprocess} has no effect without a backbone. Leave it out.")
            if (
                self.inputs.bands
                and self.spec.kind == "classification"
                and (self.adaptation or not self.config.frozen)
            ):
                raise UserError(
                    f"With these settings {strategy} trains a network on 8-bit colour images, but "
                    f"{chosen.name} keeps "
                    "its bands. Use a frozen backbone, or choose three bands as red, green and blue."
                )
        self.starts = isinstance(self.config, StartConfig) and bool(self.config.start)
        if self.starts:
            self._find_start(defaults | values, settings or {})
        self.inner_layers = self._inner_layers(values)
        if self.adaptation and not (self.backbone and self.boundaries and not self.eval_every):
            raise UserError(
                f"With these settings {strategy} adapts its backbone to the whole first task. That needs a "
                "backbone and task boundaries, and rules out eval_every. Turn the adaptation off."
            )

    def _find_start(self, values: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        from clbench.backbones.start import find_start

        assert isinstance(self.config, StartConfig) and self.config.start
        if self.backbone:
            raise UserError("start and backbone both name a network. Leave one of them out.")
        self.backbone = find_start(self.config.start).for_bands(self.inputs.bands)
        with seeded(0, self.device):
            fixed, defaults = self.config.suited_to(self.start())
        self.config = validate(self.strategy.Config, {**values, **defaults, **fixed, **given}, self.spec.name)
        if clashes := [
            f"{key}={value}" for key, value in fixed.items() if getattr(self.config, key) != value
        ]:
            raise UserError(
                f"{self.backbone.name} has {' and '.join(clashes)}. Leave such settings out; "
                "start=NAME@SIZE changes the size of the input."
            )

    def start(self) -> Start:
        from clbench.backbones.start import start_of

        assert self.backbone
        return start_of(self.backbone)

    def _inner_layers(self, given: Mapping[str, Any]) -> int:
        """Without a frozen backbone, a strategy's default is dropped, and a user's setting is refused."""
        if not isinstance(self.config, FeatureConfig) or "inner_layers" not in neutral_values(
            type(self.config)
        ):
            return 0
        if not (self.backbone and self.config.frozen):
            if self.config.inner_layers and "inner_layers" in given:
                raise UserError("inner_layers needs images and a frozen backbone. Leave it out.")
            self.config = self.config.model_copy(update={"inner_layers": 0})
        return self.config.inner_layers

    @cached_property
    def adaptation(self) -> tuple[type[Strategy], Mapping[str, Any]] | None:
        return self.strategy.adaptation(self.config)

    def _check_online(self) -> None:
        name, strategy = self.spec.name, self.strategy
        if not self.boundaries and strategy.needs_boundaries:
            raise UserError(
                f"{name} needs to know where tasks end, but boundaries=false hides that. Choose another "
                "strategy. If it does not need them, declare needs_boundaries = False in its class."
            )
        if (self.eval_every or not self.boundaries) and (
            strategy.answers_inside_task is False or not strategy.learns
        ):
            setting = "eval_every" if self.eval_every else "boundaries=false"
            raise UserError(
                f"{name} cannot answer inside a task, which {setting} needs. Choose another strategy. If it "
                "can, declare answers_inside_task = True in its class."
            )
        samples = self.scenario.config.epochs * sum(map(len, self.stream.tasks.values()))
        if self.eval_every and self.eval_every > samples:
            raise UserError(
                f"eval_every={self.eval_every} is more than the {samples:,} training samples. Lower it."
            )

    @property
    def input_identity(self) -> list[object]:
        """All that decides what the strategy is given, but the seed."""
        return [self.chosen.info(0).identity, self.backbone and self.backbone.identity]

    @property
    def settings(self) -> dict[str, Any]:
        """The config as it is recorded. Local weights go by their file name: their hash identifies them."""
        return self.config.model_dump(mode="json") | (
            {"start" if self.starts else "backbone": self.backbone.name} if self.backbone else {}
        )

    @property
    def version(self) -> str:
        if not self.code.modules:
            raise UserError(
                f"{self.spec.name} is defined in a notebook or the main script, where clbench cannot tell "
                f"when it changes. Move it to a file, and give the strategy as 'method.py:{self.spec.name}'."
            )
        if not self.code.own and self.spec.one_epoch_version and self.scenario.config.epochs == 1:
            return self.spec.one_epoch_version
        return registry.recorded_version(self.spec, self.strategy, self.code)

    def run_ids(self, seed: int) -> list[str]:
        """The run's id, and any under which an earlier record format stored the same run."""
        neutral = neutral_keys(self.config)
        settings = {key: value for key, value in self.settings.items() if key not in neutral}
        return run_ids(self.input_identity, [self.spec.name, self.version, settings], seed)

    def run_id(self, seed: int) -> str:
        return self.run_ids(seed)[0]

    def library_versions(self) -> dict[str, str]:
        """The versions of the strategy's and the scenario's packages, and of the libraries that they use."""
        found: dict[str, str] = {}
        for plugin, code in ((self.strategy, self.code), (type(self.scenario), self.chosen.code)):
            tops = {name.partition(".")[0] for name in code.libraries}
            found |= libraries.versions(tops, plugin.__module__.partition(".")[0] if code.own else "")
        return found

    @property
    def extracts(self) -> bool:
        """Whether the images become features, which with an adaptation happens later."""
        frozen = isinstance(self.config, FeatureConfig) and self.config.frozen
        return self.inputs.are_images and frozen and not self.adaptation

    def shared_work(self, seed: int) -> tuple[str | None, str | None]:
        """Keys that are equal for the runs that share their decoding and extraction, and their first task."""
        backbone = self.backbone.identity if self.backbone and self.extracts else None
        precision = isinstance(self.config, FeatureConfig) and bool(backbone) and self.config.precision
        inputs = fingerprint(self.inputs.fingerprint, backbone, precision, bool(self.inner_layers))[:16]
        first_task = self.strategy.first_task_key(self.config)
        return (
            None if isinstance(self.inputs, Array) and not backbone else inputs,
            fingerprint(self.input_identity, first_task, seed)[:16] if first_task else None,
        )

    def training_key(self, seed: int) -> str | None:
        """A key that is equal for the runs that can share all of their training."""
        solving = self.strategy.solving_settings
        if not solving or not self.boundaries or self.eval_every or self.adaptation or self.starts:
            return None
        others = {key: value for key, value in self.settings.items() if key not in solving}
        return fingerprint(self.input_identity, self.spec.name, self.version, others, seed)

    @cached_property
    def prepared(self) -> Prepared:
        with exact_kernels(self.device), explaining_limits(self.device), seeded(0, self.device):
            return self.features(self.backbone) if self.backbone and self.extracts else self._pixels()

    def _pixels(self) -> Prepared:
        x = torch.from_numpy(self.inputs.load())
        seconds = self._listing_seconds + self.inputs.preparation_seconds()
        if not self.extracts:
            trained = self.backbone.describe("float32", frozen=False) if self.backbone else None
            return Prepared(x, seconds, backbone=trained)
        require_memory(torch.device("cpu"), 5 * x.numel(), "Use a backbone, or smaller images.")
        return Prepared(flattened(x, self.scenario.pixel_statistics), seconds)

    def features(self, backbone: "Backbone") -> Prepared:
        from clbench.backbones.cache import FeatureCache

        assert isinstance(self.config, FeatureConfig)
        needed = None if self.strategy.learns else np.concatenate(list(self.stream.held_out.values()))
        may_round = self.config.precision == "auto"
        found = FeatureCache(backbone, self.inputs, self.devices, may_round, self.inner_layers).features(
            needed
        )
        return Prepared(
            found.values,
            self._listing_seconds + found.decoding_seconds,
            found.seconds,
            found.backbone,
            found.flops,
        )
