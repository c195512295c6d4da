"""What a training step needs of a mean-field normal, in one pass over the weights and one back."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from spinbayes.compiling import compiled
from spinbayes.kernels.kernel import Kernel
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
    grad_mean: np.ndarray,
    grad_scale: np.ndarray,
    grad_draw: np.ndarray,
    grad_logs: np.ndarray,
    grad_squares: np.ndarray,
    grad_loc: np.ndarray,
    grad_rho: np.ndarray,
) -> None:
    per_log, per_square = grad_logs[()], grad_squares[()]
    for at in numba.prange(len(loc)):
        pull = per_square * precision[at]
        grad_loc[at] = grad_mean[at] + grad_draw[at] + pull * loc[at]
        grad_rho[at] = scale[at] * (grad_scale[at] + grad_draw[at] * noise[at] + pull * scale[at]) + per_log


class _Expand(Kernel):
    """From four of [weight]: the mean, the sd e^rho, a draw, Σ rho and Σ precision × (mean² + sd²) / 2.

    The noise and the precision are constants.
    """

    def plain(self, loc: Tensor, rho: Tensor, noise: Tensor, precision: Tensor) -> tuple[Tensor, ...]:
        scale = rho.exp()
        squares = ((loc.square() + scale.square()) * precision).sum() / 2
        return loc, scale, loc + scale * noise, rho.sum(), squares

    def forward(self, loc: Tensor, rho: Tensor, noise: Tensor, precision: Tensor) -> tuple[Any, tuple[Tensor]]:
        scale, draw = rho.exp(), torch.empty_like(loc)
        sums = launch(_forward, loc, rho, scale, noise, precision, draw)
        return (loc, scale, draw, *map(loc.new_tensor, sums)), (scale,)

    def backward(self, operands: Any, kept: Any, upstream: Any) -> tuple[Tensor, Tensor, None, None]:
        (loc, rho, noise, precision), (scale,) = operands, kept
        grad_loc, grad_rho = torch.empty_like(loc), torch.empty_like(rho)
        launch(_backward, loc, scale, noise, precision, *(slope.contiguous() for slope in upstream), grad_loc, grad_rho)
        return grad_loc, grad_rho, None, None


expand = _Expand()
