"""From images to the network's input."""

import os
from typing import Any

import numpy as np
import torch
from export_folder import stored
from torch import Tensor, nn


def as_list(images: Any) -> list[Any]:
    """Of paths, open files or Pillow's images."""
    if isinstance(images, str | os.PathLike) or hasattr(images, "read"):
        raise TypeError("predict takes a list of images; for one, write [image]")
    return list(images)


def decoded(source: Any) -> Any:
    """Upright, as RGB or as grey of 16 bits."""
    from PIL import Image, ImageOps

    if isinstance(source, np.ndarray | Tensor):
        raise TypeError("predict takes images, not arrays; for pixels, pass PIL.Image.fromarray(pixels)")
    settings = stored("preprocessing.json")
    image = ImageOps.exif_transpose(source if isinstance(source, Image.Image) else Image.open(source))
    if image.mode.startswith("I;16") and settings.get("bit_depth") == 16:
        return image
    if image.mode[0] in "IF" or settings.get("bit_depth") == 16:
        raise ValueError(f"{source}: Pillow cannot give this image the bits that the model takes; use trainctl predict")
    if settings.get("background") is not None:
        ground = Image.new("RGBA", image.size, (*[settings["background"]] * 3, 255))
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return image.convert("RGB")


def resized_size(width: int, height: int) -> tuple[int, int]:
    """It is large enough to cover the crop."""
    settings = stored("preprocessing.json")
    _, crop_height, crop_width = settings["input_shape"]
    if settings.get("crop_mode") == "squash":
        width, height = crop_width, crop_height
    shorter = min(width, height)
    side = max(settings.get("resize_size", 0), -(-crop_width * shorter // width), -(-crop_height * shorter // height))
    return side * width // shorter, side * height // shorter


def pixels_of(source: Any) -> Tensor:
    """Resized and cropped, as [3, height, width] from 0 to 1."""
    from PIL import Image

    settings = stored("preprocessing.json")
    image = decoded(source)
    size = resized_size(*image.size)
    interpolation = settings.get("interpolation", "bilinear")
    as_transformers = settings.get("rounds_as_transformers", False)
    bands = image.split()
    if interpolation in ("bilinear", "nearest") and not as_transformers:
        bands = [band.convert("F") for band in bands]  # So that the result is not rounded.
    for step in ((size[0], image.height), size):  # Left to itself, Pillow starts with the height of a very tall image.
        bands = [band.resize(step, Image.Resampling[interpolation.upper()]) for band in bands]
    planes = np.stack([np.asarray(band) for band in bands])

    _, height, width = settings["input_shape"]
    margins = [size[0] - width, size[1] - height]
    left, top = (margin // 2 if as_transformers else round(margin / 2) for margin in margins)
    crop = torch.from_numpy(planes[:, top : top + height, left : left + width].astype(np.float32))
    return crop.expand(3, -1, -1) / (255 if image.mode == "RGB" else 65535)


def read_samples(images: list[Any]) -> dict[str, Tensor]:
    return {"pixels": torch.stack([pixels_of(image) for image in images])}


class Preprocessing(nn.Module):
    """Standardises RGB values from 0 to 1. For a network with one channel, it makes them grey first."""

    def __init__(self) -> None:
        super().__init__()
        settings = stored("preprocessing.json")
        self.is_grey = settings["input_shape"][0] == 1
        self.luma = torch.tensor([0.299, 0.587, 0.114])[:, None, None]
        self.mean = torch.tensor(settings["mean"] or [0.0])[:, None, None]
        self.std = torch.tensor(settings["std"] or [1.0])[:, None, None]

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        if self.is_grey:
            pixels = (pixels * self.luma).sum(1, keepdim=True)
        return ((pixels - self.mean) / self.std,)
