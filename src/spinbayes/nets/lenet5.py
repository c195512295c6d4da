"""LeNet-5."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.nets.block import ConvBlock
from spinbayes.nets.dense import Dense
from spinbayes.nets.fourier import FourierConv2d
from spinbayes.validation import checked

DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class LeNet5(nn.Module):
    """Three 5 × 5 convolutions and two dense layers: [input, channel, H, W] → logits [input, class].

    With `binary_inputs`, spins of ±1 enter the first layer as 0 and 1.
    """

    @checked
    def __init__(
        self, input_shape: tuple[int, ...], n_classes: int, dropout: DropoutRate = 0.0, binary_inputs: bool = False
    ) -> None:
        super().__init__()
        if len(input_shape) != 3 or min(input_shape[1:]) < 4:
            raise UserError(
                f"net=lenet5 takes images of at least 4 × 4, and these inputs have shape {input_shape}. Use net=mlp."
            )
        channels, height, width = input_shape
        n_features = 120 * (height // 4) * (width // 4)
        require_memory(100 * 84 * n_features, f"LeNet-5 on {height} × {width} inputs", "Use net=periodic.")
        self.binary_inputs = binary_inputs
        self.conv1 = ConvBlock(channels, 6)
        self.conv2 = ConvBlock(6, 16)
        self.conv3 = FourierConv2d(16, 120, 5)
        self.dense1 = Dense(n_features, 84)
        self.dense2 = nn.Linear(84, n_classes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, images: Tensor) -> Tensor:
        if self.binary_inputs:
            images = (images + 1) / 2
        hidden = self.conv3(self.conv2(self.conv1(images)), rectified=True).permute(0, 2, 3, 1).flatten(1)
        return self.dense2(self.dropout(self.dense1(hidden).relu()))
