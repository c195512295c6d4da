"""Gradient estimators: ways to give each input of a batch its own weight noise. None changes the expected loss."""

import copy
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from spinbayes.bayes.network import Network
from spinbayes.bayes.noise import normal_like, signs
from spinbayes.kernels.dense import moments
from spinbayes.nets.block import ConvBlock
from spinbayes.nets.dense import Dense
from spinbayes.nets.fourier import FourierConv2d

EstimatorName = Literal["shared", "local", "flipout"]

# Exact types: a subclass may do more than multiply by its kernel.
_DENSE, _CONVOLUTIONS = (nn.Linear, Dense), (nn.Conv1d, nn.Conv2d, nn.Conv3d, ConvBlock, FourierConv2d)
_KINDS = {"shared": (), "local": _DENSE, "flipout": _DENSE + _CONVOLUTIONS}


def _random_signs(like: Tensor) -> Tensor:
    """±1 for each input and channel of [input, channel, ...]."""
    return signs(like.shape[:2] + (1,) * (like.ndim - 2), like)


def _flipout(layer: nn.Module, twin: nn.Module, deviation: Tensor, inputs: Tensor, rectified: bool = False) -> Tensor:
    """One draw's deviation from the mean, with signs flipped for each input (Wen et al., arXiv:1803.04386).

    `rectified` is the option of a `FourierConv2d`.
    """
    if isinstance(layer, ConvBlock):  # its kernel is so small that each input can have its own
        rows, columns = (signs((len(inputs), n), deviation) for n in deviation.shape[:2])
        flips = (rows[:, :, None] * columns[:, None])[..., None, None]
        return layer.with_kernel(inputs, torch.addcmul(layer.weight, deviation, flips))
    outputs, flipped = type(layer).forward(layer, inputs), inputs * _random_signs(inputs)
    noise = torch.func.functional_call(twin, {"weight": deviation, "bias": None}, (flipped,))  # type: ignore[dict-item]
    outputs = torch.addcmul(outputs, noise, _random_signs(outputs))
    return outputs.relu_() if rectified else outputs


def _local(layer: Any, scale: Tensor, inputs: Tensor) -> Tensor:
    """Noise drawn in the layer's outputs, where it is normal too (Kingma et al., arXiv:1506.02557)."""
    mean, variance = moments(inputs, layer.weight, scale)
    sd = (variance.to(scale.dtype) + 1e-16).sqrt()  # the root has no gradient at 0
    return torch.addcmul(mean if layer.bias is None else mean + layer.bias, sd, normal_like(mean))


def _eligible_layers(network: Network, name: EstimatorName, input_shape: tuple[int, ...]) -> list[str]:
    """The layers in which the estimator is unbiased, found by running the network once.

    Both need a layer that is called once, on [input, channel, ...]. Local noise also needs each weight to be used once
    for each input, which rules out convolutions.
    """
    kinds = _KINDS[name]
    probe = copy.deepcopy(network.module).eval()
    layers = {key: layer for key, layer in probe.named_modules() if type(layer) in kinds}
    calls: dict[nn.Module, list[tuple[int, int]]] = defaultdict(list)
    for layer in layers.values():
        layer.register_forward_pre_hook(lambda layer, args: calls[layer].append((len(args[0]), args[0].ndim)))
    batch = 3
    with torch.no_grad():
        probe(network.initial_weights().new_ones(batch, *input_shape))
    return [key for key, layer in layers.items() if calls[layer] == [(batch, layer.get_buffer("weight").ndim)]]


class Estimator:
    """Runs a network with per-input noise in the eligible layers' kernels, and one shared draw everywhere else."""

    def __init__(self, name: EstimatorName, network: Network, input_shape: tuple[int, ...]) -> None:
        self.name, self.network = name, network
        # Flipout's noise passes through a second copy of each layer, which holds no weights.
        self.twins = {
            key: copy.deepcopy(network.module.get_submodule(key)).to("meta")
            for key in _eligible_layers(network, name, input_shape)
        }

    def __call__(self, loc: Tensor, scale: Tensor, weights: Tensor, inputs: Tensor) -> Tensor:
        """The guide's means and sds and a draw from it, each [weight], and [input, ...] → [input, output]."""
        network = self.network
        parameters = network.unflatten(weights)
        means, scales = network.unflatten(loc), network.unflatten(scale)
        with ExitStack() as replaced:
            for key, twin in self.twins.items():
                kernel, layer = f"{key}.weight".lstrip("."), network.module.get_submodule(key)
                if self.name == "local":
                    noisy = partial(_local, layer, scales[kernel])
                else:
                    noisy = partial(_flipout, layer, twin, parameters[kernel] - means[kernel])
                parameters[kernel], vars(layer)["forward"] = means[kernel], noisy
                replaced.callback(vars(layer).pop, "forward")
            return network.call(parameters, inputs.to(weights.dtype))
