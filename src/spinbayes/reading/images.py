"""Opening pictures with Pillow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageSequence

from spinbayes.errors import UserError, one_line
from spinbayes.limits import require_memory

# Each suffix with its format. Pillow opens others too, some of them by running another program.
IMAGE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP"}
IMAGE_FORMATS |= {".gif": "GIF", ".webp": "WEBP", ".avif": "AVIF", ".pgm": "PPM", ".ppm": "PPM", ".pbm": "PPM"}


@contextmanager
def opened_image(source: Path | BinaryIO, name: object) -> Iterator[Image.Image]:
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(source, formats=sorted(set(IMAGE_FORMATS.values()))) as image,
        ):
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UserError(f"{name} cannot be read as one image: {one_line(error)}. Mend or remove it.") from error


def on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def brightness(source: BinaryIO, name: object) -> np.ndarray:
    """[frame, y, x]."""
    with opened_image(source, name) as image:
        require_memory(8 * getattr(image, "n_frames", 1) * image.width * image.height, "its frames", "")
        frames = (own if own.mode[0] in "IF" else on_white(own).convert("L") for own in ImageSequence.Iterator(image))
        return np.stack([np.array(frame) for frame in frames])
