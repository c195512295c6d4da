"""A plain `nn.Module` as a function of one flat vector of weights."""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from spinbayes.errors import UserError

Parameters = dict[str, Tensor]


@dataclass(frozen=True)
class Layer:
    """A module's random parameters and their place in the flat vector. The bias comes first."""

    name: str
    shapes: dict[str, torch.Size]  # by full parameter name
    span: slice
    fan_in: int

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start


class Network(nn.Module):
    """Holds a copy of `module` whose random parameters are supplied on each call.

    Parameters of modules with no weight matrix, such as normalisation layers, stay point estimates. So do the
    biases, unless `random_biases`.
    """

    def __init__(self, module: nn.Module, random_biases: bool = True) -> None:
        super().__init__()
        self.module = copy.deepcopy(module)
        if len(list(module.parameters())) != len(list(module.named_parameters(remove_duplicate=False))):
            raise UserError("a network cannot have one parameter under two names; call the same layer twice instead")
        self.layers: list[Layer] = []
        self.size = 0
        for name, child in self.module.named_modules():
            own = dict(sorted(child.named_parameters(recurse=False), key=lambda item: item[1].ndim))
            matrices = {key: value for key, value in own.items() if value.ndim > 1}
            if matrices:
                self._take_over(name, child, own if random_biases else matrices)
        if not self.layers:
            raise UserError("the network has no weight matrix to put a prior on")
        self.shapes = {name: shape for layer in self.layers for name, shape in layer.shapes.items()}

    def _take_over(self, name: str, child: nn.Module, parameters: dict[str, nn.Parameter]) -> None:
        for key, value in parameters.items():
            # As a buffer it is hidden from optimisers, DDP and checkpoints, and still follows `.to()`.
            delattr(child, key)
            child.register_buffer(key, value.detach(), persistent=False)
        shapes = {f"{name}.{key}".lstrip("."): value.shape for key, value in parameters.items()}
        start, self.size = self.size, self.size + sum(shape.numel() for shape in shapes.values())
        self.layers.append(Layer(name, shapes, slice(start, self.size), math.prod([*shapes.values()][-1][1:])))

    def initial_weights(self) -> Tensor:
        """The module's own parameters, [weight]."""
        return torch.cat([self.module.get_buffer(name).flatten() for name in self.shapes])

    def per_weight(self, values: list[float]) -> Tensor:
        """A value for each layer, repeated for each of its weights: [weight]."""
        like = self.module.get_buffer(next(iter(self.shapes)))
        return torch.cat([like.new_full([layer.size], v) for layer, v in zip(self.layers, values, strict=True)])

    def weight_names(self) -> list[str]:
        return [
            f"{name}[{','.join(map(str, index))}]"
            for name, shape in self.shapes.items()
            for index in torch.ones(shape).nonzero().tolist()
        ]

    def unflatten(self, weights: Tensor) -> Parameters:
        pieces = weights.split([shape.numel() for shape in self.shapes.values()])
        return {name: piece.view(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)}

    def call(self, parameters: Parameters, inputs: Tensor) -> Tensor:
        return torch.func.functional_call(self.module, parameters, (inputs,), tie_weights=False)

    def forward(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """[weight] and [input, ...] → [input, output]."""
        return self.call(self.unflatten(weights), inputs.to(weights.dtype))
