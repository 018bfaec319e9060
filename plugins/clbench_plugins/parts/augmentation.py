"""Crops, flips, resizes and normalises whole batches on the device."""

import math

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

ATTEMPTS = 10


def statistics(channels: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return (
        (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        if channels == 3
        else ((0.45,) * channels, (0.225,) * channels)
    )


class Views(nn.Module):
    """From uint8 images to the network's input. Boxes are measured in shares of the image."""

    scale: Tensor
    shift: Tensor

    def __init__(self, size: int, channels: int) -> None:
        super().__init__()
        self.size = size
        mean, std = (torch.tensor(values).view(-1, 1, 1) for values in statistics(channels))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def whole(self, images: Tensor) -> Tensor:
        zero = self.scale.new_zeros(1)
        return self.cut(images, zero, zero, zero + 1, zero + 1)

    def random(self, images: Tensor, min_crop: float, flip: bool, generator: torch.Generator) -> Tensor:
        """A box for each image, drawn as torchvision's RandomResizedCrop draws it."""
        area, aspect = torch.rand(2, len(images), ATTEMPTS, generator=generator, device=images.device)
        down, across, mirror = torch.rand(3, len(images), generator=generator, device=images.device)
        area = min_crop + (1 - min_crop) * area
        aspect = torch.exp((2 * aspect - 1) * math.log(4 / 3)) * images.shape[2] / images.shape[3]
        sides = torch.stack([area / aspect, area * aspect]).sqrt()
        fits = (sides <= 1).all(0)
        first = fits & (fits.cumsum(1) == 1)
        height, width = torch.where(fits.any(1), (sides * first).sum(2), 1)  # the whole image if none fits
        top, left = down * (1 - height), across * (1 - width)
        if flip:
            left, width = (
                torch.where(mirror < 0.5, left + width, left),
                torch.where(mirror < 0.5, -width, width),
            )
        return self.cut(images, top, left, height, width)

    def cut(self, images: Tensor, top: Tensor, left: Tensor, height: Tensor, width: Tensor) -> Tensor:
        """Antialiased bilinear resampling is a matrix on each side of the image. A negative width mirrors."""
        rows, columns = (
            self._weights(top, height, images.shape[2]),
            self._weights(left, width, images.shape[3]),
        )
        with torch.autocast(images.device.type, enabled=False):
            x = images.permute(0, 2, 3, 1).float()  # the order in which batches lie in memory
            x = (rows @ x.flatten(2)).unflatten(2, x.shape[2:]).permute(0, 3, 1, 2)
            x = (x.flatten(1, 2) @ columns.mT).unflatten(1, x.shape[1:3])
            return torch.addcmul(self.shift, x, self.scale)

    def _weights(self, start: Tensor, length: Tensor, pixels: int) -> Tensor:
        step = (length * pixels / self.size)[:, None]
        centres = start[:, None] * pixels + step * (torch.arange(self.size, device=start.device) + 0.5)
        distances = (torch.arange(pixels, device=start.device) + 0.5 - centres[..., None]).abs_()
        weights = distances.div_(-step.abs().clamp(min=1)[..., None]).add_(1).clamp_(min=0)
        return weights.div_(weights.sum(2, keepdim=True))
