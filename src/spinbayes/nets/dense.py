"""A dense layer for many inputs and few outputs."""

from torch import Tensor, nn

from spinbayes.kernels.launch import suits
from spinbayes.kernels.matmul import bmm


class Dense(nn.Linear):
    """`nn.Linear`, with a faster backward pass on a CPU."""

    def forward(self, inputs: Tensor) -> Tensor:
        """[input, feature] → [input, output]."""
        if not suits(inputs, self.weight):
            return super().forward(inputs)
        outputs = bmm(inputs[None], self.weight.T[None]).squeeze(0)
        return outputs if self.bias is None else outputs + self.bias
