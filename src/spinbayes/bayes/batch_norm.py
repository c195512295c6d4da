"""Batch normalisation under random weights.

Running statistics average over many draws of the weights, and fit none of them. So each draw gets statistics of its
own, measured on training inputs. A prediction then depends on no other input of the same call.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

KEPT_INPUTS = 512


def is_frozen_norm(layer: nn.Module) -> bool:
    if not isinstance(layer, _BatchNorm):
        return False
    return layer.affine and layer.track_running_stats and not layer.weight.requires_grad


def _trained_norms(module: nn.Module) -> dict[str, Any]:
    layers = module.named_modules()
    return {name: own for name, own in layers if isinstance(own, _BatchNorm) and not is_frozen_norm(own)}


class BatchStatistics(nn.Module):
    """Keeps the latest training inputs, in the checkpoint too."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: Tensor | None = None  # [input, ...]

    @classmethod
    def of(cls, module: nn.Module) -> Self | None:
        return cls() if _trained_norms(module) else None

    def remember(self, inputs: Tensor) -> None:
        latest = inputs.detach()[:: math.ceil(len(inputs) / KEPT_INPUTS)].clone()  # a whole data set may be sorted
        if self.inputs is not None and self.inputs.shape[1:] == latest.shape[1:]:
            latest = torch.cat([latest, self.inputs[: KEPT_INPUTS - len(latest)].to(latest)])
        self.inputs = latest

    @torch.no_grad()
    def measure(self, module: nn.Module, call: Callable[[dict[str, Tensor], Tensor], Any]) -> dict[str, Tensor]:
        """The layers' buffers, by name, once `call(buffers, inputs)` has run the `module` on the kept inputs."""
        if self.inputs is None:
            return {}
        layers, like = _trained_norms(module), next(own for own in module.buffers() if own.is_floating_point())
        buffers: dict[str, Tensor] = {}
        for name, layer in layers.items():
            buffers |= {f"{name}.running_{moment}": like.new_ones(layer.num_features) for moment in ("mean", "var")}
            buffers[f"{name}.num_batches_tracked"] = like.new_zeros((), dtype=torch.long)
        measuring = {"training": True, "track_running_stats": True, "momentum": None}  # None takes a plain average
        before = {layer: {key: vars(layer)[key] for key in measuring} for layer in layers.values()}
        try:
            for layer in before:
                vars(layer).update(measuring)
            call(buffers, self.inputs)
        finally:
            for layer, settings in before.items():
                vars(layer).update(settings)
        return buffers

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *_: Any) -> None:
        if self.inputs is not None:
            destination[f"{prefix}inputs"] = self.inputs

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        self.inputs = state_dict.pop(f"{prefix}inputs", None)
