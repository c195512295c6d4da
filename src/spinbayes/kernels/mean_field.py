"""What a training step needs of a mean-field normal, in one pass over the weights and one back."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from spinbayes.compiling import compiled
from spinbayes.kernels.launch import launch


@compiled(parallel=True, fastmath={"reassoc"})
def _forward(
    loc: np.ndarray, rho: np.ndarray, scale: np.ndarray, noise: np.ndarray, precision: np.ndarray, draw: np.ndarray
) -> tuple[float, float]:
    log_scales = squares = 0.0  # in double precision
    for at in numba.prange(len(loc)):
        mean, sd = loc[at], scale[at]
        draw[at] = mean + sd * noise[at]
        log_scales += rho[at]
        squares += (mean * mean + sd * sd) * precision[at]
    return log_scales, squares / 2


@compiled(parallel=True)
def _backward(
    loc: np.ndarray,
    scale: np.ndarray,
    noise: np.ndarray,
    precision: np.ndarray,
    by_mean: np.ndarray,
    by_scale: np.ndarray,
    by_draw: np.ndarray,
    by_logs: np.ndarray,
    by_squares: np.ndarray,
    by_loc: np.ndarray,
    by_rho: np.ndarray,
) -> None:
    per_log, per_square = by_logs[()], by_squares[()]
    for at in numba.prange(len(loc)):
        pull = per_square * precision[at]
        by_loc[at] = by_mean[at] + by_draw[at] + pull * loc[at]
        by_rho[at] = scale[at] * (by_scale[at] + by_draw[at] * noise[at] + pull * scale[at]) + per_log


class _Expand(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, loc: Tensor, rho: Tensor, noise: Tensor, precision: Tensor) -> tuple[Tensor, ...]:
        scale, draw = rho.exp(), torch.empty_like(loc)
        sums = launch(_forward, loc, rho, scale, noise, precision, draw)
        context.save_for_backward(loc, scale, noise, precision)
        return loc, scale, draw, *map(loc.new_tensor, sums)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        by_loc, by_rho = map(torch.empty_like, context.saved_tensors[:2])
        launch(_backward, *context.saved_tensors, *(slope.contiguous() for slope in upstream), by_loc, by_rho)
        return by_loc, by_rho, None, None


def expand(loc: Tensor, rho: Tensor, noise: Tensor, precision: Tensor) -> tuple[Tensor, ...]:
    """From four of [weight]: the mean, the sd e^rho, a draw, Σ rho and Σ precision × (mean² + sd²) / 2."""
    return _Expand.apply(loc, rho, noise, precision)
