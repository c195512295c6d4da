"""Where guides and estimators get their random numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Noise:
    """Torch's own generator. Results are on the device and in the type of `like`."""

    def normal_like(self, like: Tensor) -> Tensor:
        """Standard normals for training, of which a subclass may cut the far tails."""
        return torch.randn_like(like)

    def full_normal_like(self, like: Tensor) -> Tensor:
        """Standard normals for prediction."""
        return torch.randn_like(like)

    def signs(self, shape: Sequence[int], like: Tensor) -> Tensor:
        """±1 with equal chance."""
        blank = torch.empty(tuple(shape), dtype=like.dtype, device=like.device)  # vmap would batch a `new_empty`
        return torch.bernoulli(blank, 0.5).mul_(2).sub_(1)
