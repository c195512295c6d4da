"""A dense layer for many inputs and few outputs."""

from torch import Tensor, nn

from spinbayes.kernels.dense import moments


class Dense(nn.Linear):
    """`nn.Linear`, but faster on a CPU."""

    def forward(self, inputs: Tensor) -> Tensor:
        """[input, feature] → [input, output]."""
        (outputs,) = moments(inputs, self.weight)
        return outputs if self.bias is None else outputs + self.bias
