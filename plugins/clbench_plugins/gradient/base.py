"""The network and optimiser that the gradient methods share, Avalanche's included."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from clbench import Context, FeatureConfig, Neutral, Strategy
from clbench_plugins.presets import PAPER_PRESETS

torch.optim.SGD([torch.zeros(1)])  # the first optimiser takes seconds to import, which are no training time


class SgdConfig(FeatureConfig):
    finetune: bool = False
    """Train the backbone too, instead of a head on its cached features."""
    lr: PositiveFloat = Field(default_factory=lambda values: 0.01 if values.get("finetune") else 0.1)
    """0.01 when fine-tuning."""
    momentum: float = Field(0.0, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    hidden: tuple[PositiveInt, ...] = ()
    """Widths of the head's hidden layers, such as [400,400]; without any it is linear."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """After each hidden layer."""
    deterministic: Annotated[bool, Neutral(True)] = True
    """Allow only deterministic kernels on CUDA. Fine-tuning VGG or AlexNet needs false."""

    @property
    def frozen(self) -> bool:
        return not self.finetune

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.finetune and not self.pretrained:
            raise ValueError("finetune=true needs a backbone, such as backbone=resnet18@64")
        return self


class Sgd(Strategy):
    Config: ClassVar[type[SgdConfig]] = SgdConfig
    config: SgdConfig
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **PAPER_PRESETS,
        "challenge": {"backbone": "resnet50.tv_in1k@64", "finetune": True},
    }
    check_settings: ClassVar[Mapping[str, Any]] = {"memory": 24, "passes": 2, "min_steps": 1}

    def __init__(self, config: SgdConfig, context: Context) -> None:
        super().__init__(config, context)
        self.start_afresh()

    def start_afresh(self) -> None:
        config, context = self.config, self.context
        layers, width = nn.Sequential(), context.shape[0]
        if config.finetune and context.backbone:
            backbone, width = context.backbone()
            layers.append(backbone)
        widths = [width, *config.hidden]
        for inputs, outputs in pairwise(widths):
            layers.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(config.dropout)])
        self.network = layers.append(nn.Linear(widths[-1], context.classes)).to(context.device)
        self.optimizer = torch.optim.SGD(
            self.network.parameters(), config.lr, config.momentum, weight_decay=config.weight_decay
        )

    def descend(
        self, x: Tensor, y: Tensor, mask: Tensor | None = None, weights: Tensor | None = None
    ) -> None:
        """One step on the mean cross-entropy, with `mask` added to the logits and `weights` by sample."""
        config = self.config
        if not (config.hidden or config.finetune or config.momentum or config.weight_decay):
            return self._descend_linear(x, y, mask, weights)
        logits = self.network(x)
        losses = nn.functional.cross_entropy(logits if mask is None else logits + mask, y, reduction="none")
        (losses if weights is None else losses * weights).mean().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _descend_linear(self, x: Tensor, y: Tensor, mask: Tensor | None, weights: Tensor | None) -> None:
        """The same step without autograd and the optimiser, which are most of its cost on a linear head."""
        (group,) = self.optimizer.param_groups
        (weight, bias), rate = (parameter.data for parameter in group["params"]), group["lr"] / len(y)
        errors = nn.functional.linear(x, weight, bias if mask is None else bias + mask).softmax(1)
        errors -= nn.functional.one_hot(y, len(bias))
        if weights is not None:
            errors *= weights[:, None]
        weight.addmm_(errors.T, x, alpha=-rate)
        bias.add_(errors.sum(0), alpha=-rate)

    def classify(self, x: Tensor) -> Tensor:
        return self.network(x)  # type: ignore[no-any-return]
