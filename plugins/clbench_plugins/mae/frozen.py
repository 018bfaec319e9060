"""A trivial baseline: the MAE's encoder before any training, or a pretrained backbone."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from clbench import Context, FeatureConfig, choose_attention, has_bfloat16
from clbench_plugins.floors import Floor
from clbench_plugins.mae.config import SMALLEST, TINY_ENCODER, EncoderConfig
from clbench_plugins.mae.encoder import begin
from clbench_plugins.parts.augmentation import Views


class FrozenConfig(EncoderConfig, FeatureConfig):
    backbone: str = "untrained"
    """`untrained` is the encoder that `mae` begins with under the same settings. Or name any backbone."""

    @property
    def pretrained(self) -> bool:
        return self.frozen and super().pretrained

    @property
    def frozen(self) -> bool:
        return self.backbone != "untrained"


class Frozen(Floor):
    Config = FrozenConfig
    config: FrozenConfig
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"tiny": TINY_ENCODER}
    check_settings: ClassVar[Mapping[str, Any]] = SMALLEST
    transient = ("precision",)

    def __init__(self, config: FrozenConfig, context: Context) -> None:
        super().__init__(config, context)
        if not config.frozen:
            start = begin(config, context)
            self.encoder = start.network.to(context.device)
            self.views = Views(config.image_size, (start.mean, start.std)).to(context.device)
            if config.start and config.precision == "auto" and has_bfloat16(context.device):
                self.precision = "bfloat16"
                choose_attention(self.encoder, context.device, self.precision)

    def embed(self, x: Tensor) -> Tensor:
        if self.config.frozen:
            return x
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            return self.encoder(self.views.whole(x)).float()  # type: ignore[no-any-return]
