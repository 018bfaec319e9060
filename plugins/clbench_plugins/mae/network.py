"""The masked autoencoder (He et al., 2022): a timm ViT as encoder, and a decoder of timm's blocks."""

import json
from typing import Any

import torch
from safetensors.torch import save
from timm.layers.pos_embed_sincos import build_sincos2d_pos_embed
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

from clbench_plugins.mae.config import EncoderConfig, MaeConfig
from clbench_plugins.parts.augmentation import statistics


def _arguments(config: EncoderConfig, channels: int) -> dict[str, Any]:
    return {
        "img_size": config.image_size,
        "patch_size": config.patch_size,
        "in_chans": channels,
        "embed_dim": config.width,
        "depth": config.depth,
        "num_heads": config.heads,
        "global_pool": config.pool,
        "fc_norm": False,  # the last norm comes before the pooling, since the decoder reads its output
    }


def _positions(config: EncoderConfig, width: int) -> Tensor:
    """Fixed sines and cosines for the patches, after zeros for the class token."""
    side = config.image_size // config.patch_size
    return torch.cat([torch.zeros(1, width), build_sincos2d_pos_embed([side, side], width)])


def _initialise(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            nn.init.xavier_uniform_(module.weight.view(len(module.weight), -1))
            nn.init.zeros_(module.bias)  # type: ignore[arg-type]


def build_encoder(config: EncoderConfig, channels: int) -> VisionTransformer:
    encoder = VisionTransformer(**_arguments(config, channels), num_classes=0, weight_init="skip")
    _initialise(encoder)
    nn.init.normal_(encoder.cls_token, std=0.02)  # type: ignore[arg-type]
    encoder.pos_embed = nn.Parameter(_positions(config, config.width)[None], requires_grad=False)
    return encoder


def export(encoder: VisionTransformer, config: EncoderConfig, channels: int) -> dict[str, bytes]:
    """A folder in the form of timm's own model repositories."""
    mean, std = statistics(channels)
    size = (channels, config.image_size, config.image_size)
    preprocessing = {
        "input_size": size,
        "mean": mean,
        "std": std,
        "interpolation": "bilinear",
        "crop_pct": 1.0,
    }
    description = {
        "architecture": "vit_base_patch16_224",
        "num_classes": 0,
        "model_args": _arguments(config, channels),
        "pretrained_cfg": preprocessing | {"num_classes": 0, "fixed_input_size": True},
    }
    weights = {name: value.cpu().contiguous() for name, value in encoder.state_dict().items()}
    return {"model.safetensors": save(weights), "config.json": json.dumps(description, indent=1).encode()}


class Autoencoder(nn.Module):
    positions: Tensor

    def __init__(self, config: MaeConfig, channels: int) -> None:
        super().__init__()
        self.config, width = config, config.decoder_width
        self.encoder: Any = build_encoder(config, channels)  # first, so that `frozen` gets the same weights
        self.bridge = nn.Linear(config.width, width)
        self.mask_token = nn.Parameter(0.02 * torch.randn(width))
        self.register_buffer("positions", _positions(config, width), persistent=False)
        blocks = (Block(width, config.decoder_heads, qkv_bias=True) for _ in range(config.decoder_depth))
        self.decoder = nn.Sequential(*blocks)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, channels * config.patch_size**2))
        _initialise(nn.ModuleList([self.bridge, self.decoder, self.head]))

    def forward(self, x: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
        """Each image's reconstruction loss and features, with the first patches in `order` visible.

        Attention does not care about the order of its tokens, so they are never put back in place.
        """
        encoder, visible, size = self.encoder, self.config.visible, self.config.patch_size
        patches = (
            x.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)
        )
        patches = patches[torch.arange(len(x), device=x.device)[:, None], order]
        places = nn.functional.pad(order + 1, (1, 0))  # the class token has place 0

        stem = encoder.patch_embed.proj
        tokens = nn.functional.linear(patches[:, :visible], stem.weight.flatten(1), stem.bias)
        tokens = torch.cat([encoder.cls_token.expand(len(x), -1, -1), tokens], 1)
        tokens = encoder.norm(encoder.blocks(tokens + encoder.pos_embed[0, places[:, : 1 + visible]]))

        targets = patches[:, visible:]
        hidden = torch.cat([self.bridge(tokens), self.mask_token.expand(*targets.shape[:2], -1)], 1)
        predicted = self.head(self.decoder(hidden + self.positions[places])[:, 1 + visible :])
        if self.config.normalize_targets:
            targets = nn.functional.layer_norm(targets, targets.shape[-1:], eps=1e-6)
        return (predicted.float() - targets).square().mean((1, 2)), encoder.pool(tokens)  # Eq. 1
