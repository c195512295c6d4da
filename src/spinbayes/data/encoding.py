"""From inputs as users have them to what a network takes. A run stores its encoding, to apply it to new inputs."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from spinbayes.errors import UserError, one_line

FAR_OFF = 50  # times the size of the training inputs


def as_tensor(values: Any, what: str) -> Tensor:
    """From a tensor, an array, a list or a DataFrame of finite numbers."""
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(values)
            if array.dtype == object:  # as a DataFrame of mixed types gives
                array = array.astype(float)
            values = torch.from_numpy(np.require(array, requirements="CW"))
        except (TypeError, ValueError) as error:
            raise UserError(f"the {what} must be an array of numbers: {one_line(error)}") from error
    if not values.ndim or not len(values):
        raise UserError(f"the {what} must have at least one row, and have shape {tuple(values.shape)}")
    if values.is_floating_point() and not (finite := values.isfinite()).all():
        row = int((~finite).nonzero()[0, 0])
        raise UserError(f"the {what} must be finite numbers, and row {row} has NaN or infinity")
    return values.detach()


def with_shape(inputs: Tensor, shape: tuple[int, ...]) -> Tensor:
    """[input, *shape]. Axes of length 1 may be left out, and each input may be flat."""
    given = tuple(inputs.shape[1:])
    if [n for n in given if n > 1] not in ([n for n in shape if n > 1], [math.prod(shape)]):
        raise UserError(
            f"expected inputs of shape (n, {', '.join(map(str, shape))}), with a row for each, "
            f"and got {tuple(inputs.shape)}"
        )
    return inputs.reshape(len(inputs), *shape)


class Encoding(BaseModel):
    """Plain values only, since it is stored in `run.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    shape: tuple[PositiveInt, ...]  # of one input, as the network takes it
    classes: tuple[str, ...] = ()  # their names, by label

    def encode(self, raw: Any) -> Tensor:
        """Raw inputs → [input, *shape]."""
        return with_shape(as_tensor(raw, "inputs"), self.shape)

    def check(self, inputs: Tensor) -> None:
        """Refuses inputs that are said to be encoded, and are plainly on another scale."""


class Numbers(Encoding):
    """Inputs that are used as they are."""

    kind: Literal["numbers"] = "numbers"
    rms: NonNegativeFloat = 0.0  # of the training inputs; 0 if that is unknown

    def encode(self, raw: Any) -> Tensor:
        inputs = super().encode(raw)
        if self.rms and (size := inputs.abs().float().median().item()) > FAR_OFF * self.rms:
            raise UserError(
                f"expected inputs of size about {self.rms:.3g}, as in training, and these are about {size:.3g}. "
                "Scale them as the training inputs were, or use draws() to look this far out on purpose."
            )
        return inputs


class Spins(Encoding):
    """Spins as ±1, 0/1 or booleans. Lattices may have any size, for a network that allows it."""

    kind: Literal["spins"] = "spins"
    any_size: bool = False

    def encode(self, raw: Any) -> Tensor:
        spins = as_tensor(raw, "spins")
        if self.any_size and spins.ndim > 2:
            spins = with_shape(spins, (1, *spins.shape[-2:]))
        else:
            spins = with_shape(spins, self.shape)
        is_up, lowest = spins == 1, spins.min().item()
        if not (is_up | (spins == (-1 if lowest < 0 else 0))).all():
            raise UserError(f"expected spins of ±1 or of 0 and 1, and got values from {lowest:g} to {spins.max():g}")
        return 2 * is_up.to(torch.int8) - 1

    def check(self, inputs: Tensor) -> None:
        if inputs.min() == 0 and inputs.max() >= 1 and (inputs == inputs.max()).logical_or(inputs == 0).all():
            raise UserError(
                f"expected spins of ±1, and got 0 and {inputs.max().item():g}. Use predict(), which converts 0 and 1."
            )


AnyEncoding = Annotated[Numbers | Spins, Field(discriminator="kind")]
