"""Pictures as tensors of [channel, H, W] with values from 0 to 255, and random changes to batches of them."""

from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from PIL import Image, ImageOps
from pydantic import Field
from torch import Tensor

from spinbayes.errors import UserError
from spinbayes.reading.images import on_white, opened_image

Shift = Annotated[int, Field(ge=0, le=14)]
Warp = Annotated[float, Field(ge=0, le=0.5)]

LUMA = (0.299, 0.587, 0.114)


def read_image(path: Path) -> Tensor:
    with opened_image(path, path) as image:
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a camera's JPEG with its preview
            raise ValueError("it has several frames")
        return from_pillow(image)


def from_pillow(image: Image.Image) -> Tensor:
    """Upright, on white where it is transparent, and with one channel if it has no colour."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        values = np.array(image, np.float32)
        if image.mode == "F" or values.min() < 0 or values.max() >= 2**16:
            raise UserError("expected pixels of 8 or 16 bits, and these have 32, whose white is not known")
        return torch.from_numpy(values / 257)[None]
    pixels = torch.from_numpy(np.array(on_white(image).convert("RGB"))).permute(2, 0, 1)
    return pixels[:1].clone() if (pixels == pixels[0]).all() else pixels


def resized(pixels: Tensor, size: tuple[int, ...]) -> Tensor:
    """[..., H, W] → [..., *size], stretched if need be."""
    if pixels.shape[-2:] == size:
        return pixels
    from torchvision.transforms.v2.functional import resize  # takes seconds to import

    return resize(pixels, list(size))


def with_channels(pixels: Tensor, channels: int) -> Tensor:
    """[..., 1 or 3, H, W] → float32 [..., channels, H, W]."""
    if pixels.shape[-3] > channels:
        return (pixels * torch.tensor(LUMA).view(3, 1, 1)).sum(-3, keepdim=True).float()
    return pixels.float().expand(*pixels.shape[:-3], channels, -1, -1)


def augmented(inputs: Tensor, warp: float, max_shift: int, generator: np.random.Generator) -> Tensor:
    """Turn, stretch and shear each image of [image, channel, H, W] by `warp`, and move it by up to `max_shift`."""
    if warp:
        maps = np.zeros((len(inputs), 2, 3), np.float32)
        maps[..., :2] = generator.normal(np.eye(2), warp, (len(inputs), 2, 2))
        grid = torch.nn.functional.affine_grid(torch.from_numpy(maps), list(inputs.shape), align_corners=False)
        inputs = torch.nn.functional.grid_sample(inputs, grid, align_corners=False)
    if not max_shift:
        return inputs
    height, width = inputs.shape[-2:]
    crops = torch.nn.functional.pad(inputs, [max_shift] * 4).unfold(2, height, 1).unfold(3, width, 1)
    down, right = torch.from_numpy(generator.integers(2 * max_shift + 1, size=(2, len(inputs))))
    return crops[torch.arange(len(inputs)), :, down, right]
