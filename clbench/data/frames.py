"""How a backbone resizes and crops an image."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

Size = tuple[int, int]
"""Height and width."""


@dataclass(frozen=True)
class Frame:
    resize: Size
    crop: Size
    interpolation: str
    mode: str = "center"
    """As timm's crop_mode. `center` covers `resize`, `border` fits into it, and `squash` takes its shape."""
    fill: tuple[int, ...] = (0, 0, 0)
    """The colour around an image that is smaller than `crop`."""

    def __call__(self, images: Tensor) -> Tensor:
        """Images (rows, channels, height, width) keep their type. Only the CPU can resize bytes."""
        size = self._scaled(images.shape[2], images.shape[3])
        x = images
        if size != images.shape[2:]:
            x = nn.functional.interpolate(
                x, size, mode=self.interpolation, antialias=self.interpolation != "nearest"
            )
        top, left = (max(0, round((side - crop) / 2)) for side, crop in zip(size, self.crop, strict=True))
        x = x[..., top : top + self.crop[0], left : left + self.crop[1]]
        if x.shape[2:] == self.crop:
            return x
        padded = torch.tensor(self.fill).to(x).view(1, -1, 1, 1).repeat(len(x), 1, *self.crop)
        top, left = ((crop - side) // 2 for side, crop in zip(x.shape[2:], self.crop, strict=True))
        padded[..., top : top + x.shape[2], left : left + x.shape[3]] = x
        return padded

    def _scaled(self, height: int, width: int) -> Size:
        """With the roundings of torchvision's Resize and of timm's ResizeKeepRatio."""
        if self.mode == "squash":
            return self.resize
        if self.mode == "center" and self.resize[0] == self.resize[1]:
            return self.resize[0] * height // min(height, width), self.resize[0] * width // min(height, width)
        ratio = (max if self.mode == "border" else min)(height / self.resize[0], width / self.resize[1])
        return max(1, round(height / ratio)), max(1, round(width / ratio))
