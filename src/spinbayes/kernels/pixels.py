"""What the convolutions share. They take each image as one flat row, [H × W × channel]."""

import numba
import numpy as np
from torch import Tensor


def to_rows(images: Tensor) -> Tensor:
    """[input, channel, H, W] → [input, H × W × channel]."""
    return images.permute(0, 2, 3, 1).contiguous().view(len(images), -1)


def to_images(rows: Tensor, height: int, width: int) -> Tensor:
    return rows.view(len(rows), height, width, -1).permute(0, 3, 1, 2)


@numba.njit
def for_each_pixel(bias: np.ndarray, length: int) -> np.ndarray:
    """[channel] → [H × W × channel]."""
    row = np.empty(length, np.float32)
    for at in range(length):
        row[at] = bias[at] if at < len(bias) else row[at - len(bias)]
    return row


@numba.njit(forceinline=True)
def relu(value: np.float32) -> np.float32:
    """A NaN stays, so that divergence shows."""
    return np.float32(0) if value < 0 else value


@numba.njit
def through_relu(
    upstream: np.ndarray, outputs: np.ndarray, rectified: bool, slopes: np.ndarray, total: np.ndarray
) -> None:
    """Fills `slopes` with one image's gradient ahead of its ReLU, if it had one, and adds them to `total`."""
    for at in range(len(slopes)):
        slope, output = upstream[at], outputs[at]
        slopes[at] = slope = np.float32(0) if rectified and output <= 0 else slope
        total[at] += slope
