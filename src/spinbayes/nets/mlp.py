"""A multilayer perceptron. At depth 0 it is a single neuron, or multinomial logistic regression."""

import math
from collections import OrderedDict
from typing import Annotated, Literal

from pydantic import Field
from torch import nn

from spinbayes.limits import require_memory
from spinbayes.nets.lenet5 import DropoutRate
from spinbayes.validation import checked

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU}


class MLP(nn.Sequential):
    """[input, ...] → logits [input, class]. Two classes get one logit, that of class 1.

    Args:
        input_shape: of one input, which is flattened.
        n_classes: 1 for regression.
        depth, width: the number of hidden layers, and of units in each.
        activation: "relu", "tanh" or "gelu".
        dropout: the rate, after each hidden layer.

    >>> MLP((4,), n_classes=3, width=16)(torch.zeros(5, 4)).shape
    torch.Size([5, 3])
    """

    @checked
    def __init__(
        self,
        input_shape: tuple[int, ...],
        n_classes: int,
        depth: Annotated[int, Field(ge=0, le=100)] = 1,
        width: Annotated[int, Field(gt=0)] = 128,
        activation: Literal["relu", "tanh", "gelu"] = "relu",
        dropout: DropoutRate = 0.0,
    ) -> None:
        size = math.prod(input_shape)
        n_weights = width * (size + (depth - 1) * width) if depth else size
        require_memory(100 * n_weights, f"a network of {n_weights:,} weights", "Lower net.width.")
        layers: OrderedDict[str, nn.Module] = OrderedDict(flatten=nn.Flatten())
        for number in range(1, depth + 1):
            layers[f"hidden{number}"] = nn.Linear(size, width)
            layers[f"activation{number}"] = _ACTIVATIONS[activation]()
            layers[f"dropout{number}"] = nn.Dropout(dropout)
            size = width
        layers["output"] = nn.Linear(size, 1 if n_classes == 2 else n_classes)
        super().__init__(layers)
