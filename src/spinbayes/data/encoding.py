"""From inputs as users have them to what a network takes. A run stores its encoding, to apply it to new inputs."""

import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from torch import Tensor

from spinbayes.couplings.sites import Sites
from spinbayes.data.columns import Column, Numeric
from spinbayes.data.pixels import from_pillow, read_image, resized, with_channels
from spinbayes.errors import UserError, one_line
from spinbayes.limits import require_memory
from spinbayes.reading.cells import Cells, read_cells
from spinbayes.reading.given import as_array, in_order, with_gaps
from spinbayes.reading.layout import Dialect
from spinbayes.reading.words import listed, plain
from spinbayes.transitions.survey import spontaneous_amplitudes

FAR_OFF = 50  # times the size of the training inputs


def as_tensor(values: Any, what: str) -> Tensor:
    """From a tensor, an array, a list or a DataFrame of finite numbers."""
    if not isinstance(values, Tensor):
        values = torch.from_numpy(np.require(as_array(values, what), requirements=["C", "W"]))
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

    @model_validator(mode="after")
    def _has_distinct_classes(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("two classes have the same name")
        return self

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
    """Spins as ±1, 0/1, booleans or the files' own numbers. Lattices may have any size, if the network allows it."""

    kind: Literal["spins"] = "spins"
    any_size: bool = False
    names: tuple[str, ...] = ()  # of every spin, by which columns are matched
    constant: dict[NonNegativeInt, Literal[-1, 1]] = {}  # spins that the network does not take
    values: tuple[float | str, float | str] | None = None  # down and up

    @model_validator(mode="after")
    def _fits_its_shape(self) -> Self:
        count = self.sites.count
        if len(self.names) not in (0, count) or len(set(self.names)) < len(self.names):
            raise ValueError("it needs a name of its own for each spin")
        if self.constant and (len(self.shape) > 1 or max(self.constant) >= count):
            raise ValueError("its constant spins are not among its spins")
        return self

    @property
    def sites(self) -> Sites:
        return Sites(math.prod(self.shape) + len(self.constant), self.names, dict(self.constant))

    def encode(self, raw: Any) -> Tensor:
        if hasattr(raw, "columns") and not set(self.names).isdisjoint(map(str, raw.columns)):
            raw = in_order(raw.rename(columns=str), list(self.names))
        spins = as_tensor(raw, "spins")
        if self.any_size and spins.ndim > 2:
            spins = with_shape(spins, (1, *spins.shape[-2:]))
        else:
            spins = with_shape(spins, (self.sites.count,) if self.constant else self.shape)
        numbers = as_array(spins, "spins")
        for down, up in filter(None, [self.values, (-1, 1), (0, 1)]):
            if ((is_up := numbers == up) | (numbers == down)).all():
                return torch.from_numpy(self.sites.fitted(2 * is_up.view(np.int8) - 1))
        raise UserError(f"expected spins of ±1 or of 0 and 1, and got values from {spins.min():g} to {spins.max():g}")

    def check(self, inputs: Tensor) -> None:
        if inputs.min() == 0 and inputs.max() >= 1 and (inputs == inputs.max()).logical_or(inputs == 0).all():
            raise UserError(
                f"expected spins of ±1, and got 0 and {inputs.max().item():g}. Use predict(), which converts 0 and 1."
            )


class Waves(Encoding):
    """Lattices of any size, as the amplitudes of some plane waves: [vector, real or imaginary, channel]."""

    kind: Literal["waves"] = "waves"
    vectors: tuple[tuple[float, ...], ...]  # in turns per site
    equivalent: tuple[NonNegativeInt, ...]  # each state's class, as `equivalent_states` gives it
    values: tuple[float | str, ...]  # of each state

    @model_validator(mode="after")
    def _fits_its_shape(self) -> Self:
        q, dimensions = len(self.values), set(map(len, self.vectors))
        if (
            self.shape != (len(self.vectors), 2, q - 1)
            or len(self.equivalent) != q
            or dimensions not in ({1}, {2}, {3})
        ):
            raise ValueError("its waves and states do not fit its shape")
        return self

    @staticmethod
    def as_inputs(waves: np.ndarray) -> Tensor:
        return torch.from_numpy(np.stack([waves.real, waves.imag], axis=2)).float()

    def of_codes(self, codes: np.ndarray) -> Tensor:
        if codes.ndim != 1 + len(self.vectors[0]):
            raise UserError(f"expected lattices with {len(self.vectors[0])} axes, a row each, and got {codes.shape}")
        return self.as_inputs(spontaneous_amplitudes(codes, np.array(self.vectors), np.array(self.equivalent)))

    def encode(self, raw: Any) -> Tensor:
        numbers, is_missing = with_gaps(raw)
        if numbers.ndim == 2 + len(self.vectors[0]) and numbers.shape[1] == 1:
            numbers, is_missing = numbers[:, 0], is_missing[:, 0]
        q = len(self.values)
        for values in [self.values, range(q), (-1, 1)][: 3 if q == 2 else 2]:
            matches = np.array([*(numbers == value for value in values), is_missing])
            if matches.any(axis=0).all():
                return self.of_codes(np.where(is_missing, q, matches.argmax(axis=0)).astype(np.uint8))
        raise UserError(f"expected the run's {q} states, and got values from {numbers.min():g} to {numbers.max():g}")


class Standardised(Encoding):
    """Numbers, less their training mean and over their training sd."""

    kind: Literal["standardised"] = "standardised"
    mean: tuple[float, ...]
    sd: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _fits_its_shape(self) -> Self:
        if not self.shape == (len(self.mean),) == (len(self.sd),):
            raise ValueError("it needs a mean and an sd for each input")
        return self

    def scaled(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy((values - np.array(self.mean)) / self.sd).float()

    def encode(self, raw: Any) -> Tensor:
        inputs = self.scaled(super().encode(raw).numpy(force=True))
        if (distance := inputs.abs().median().item()) > FAR_OFF:
            raise UserError(
                f"expected inputs on the scale of the training inputs, and these lie {distance:.3g} sds from their "
                "mean. To look this far out on purpose, standardise them and use draws()."
            )
        return inputs


def _within(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether all of a row of [row, column] lies within `ends`, [2, column], give or take half their span. [row]."""
    return (abs(values - ends.mean(axis=0)) <= ends[1] - ends[0]).all(axis=1)


class Columns(Encoding):
    """Rows of a table: a DataFrame, a dict, a CSV file, or an array with the `columns` in their order."""

    kind: Literal["columns"] = "columns"
    columns: tuple[Column, ...]
    target: str
    fills: bool = False  # whether values may be missing
    na_values: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _fits_its_shape(self) -> Self:
        if self.shape != (sum(column.width for column in self.columns),):
            raise ValueError("its columns do not add up to its shape")
        if len({self.target, *(column.name for column in self.columns)}) <= len(self.columns):
            raise ValueError("two columns have the same name")
        return self

    @property
    def names(self) -> list[str]:
        """Of the columns that the network uses."""
        return [column.name for column in self.columns if column.width]

    def encode(self, raw: Any) -> Tensor:
        cells = self._cells(raw)
        self.require_columns(cells)
        for name in self.names:
            if not self.fills and (gaps := cells.is_missing(name)).any():
                raise UserError(
                    f"{cells.where(gaps, name)}: the value is missing. Only a run with data.missing=fill takes that."
                )
        inputs = self.encode_cells(cells)
        numeric, standard, standard_ends, raw_ends = self._numeric(inputs)
        values = standard * [column.sd for column in numeric] + [column.mean for column in numeric]
        if len(numeric) > 1 and np.mean(_within(values, standard_ends) & ~_within(values, raw_ends)) > 0.5:
            raise UserError("expected rows in the table's own units, and these look standardised. Give them raw.")
        for column, distance in zip(numeric, np.median(abs(standard), axis=0), strict=True):
            if distance > FAR_OFF + (column.high - column.low) / column.sd:
                raise UserError(
                    f"column {column.name!r} ran from {column.low:.4g} to {column.high:.4g} in training, and these "
                    f"values lie {distance:.3g} sds from its mean. Give them in the same units."
                )
        return inputs

    def encode_cells(self, cells: Cells) -> Tensor:
        """With no regard to their scale."""
        what = f"{len(cells.frame):,} rows of {self.shape[0]:,} inputs"
        require_memory(16 * len(cells.frame) * self.shape[0], what, "Use fewer rows, or fewer categories.")
        parts = [column.encode(cells) for column in self.columns if column.width]
        return torch.from_numpy(np.concatenate(parts, axis=1, dtype=np.float32))

    def check(self, inputs: Tensor) -> None:
        numeric, values, standard_ends, raw_ends = self._numeric(inputs)
        if not numeric:
            return
        as_raw = _within(values, raw_ends)
        too_large = np.mean(as_raw & ~_within(values, standard_ends)) > 0.5
        # Small raw values are possible standardised ones too. Only many rows, each column with its raw spread, tell.
        sds = np.array([column.sd for column in numeric])
        has_raw_spread = len(values) >= 10 and 0.5 < np.median(values.std(axis=0) / sds) < 2
        if too_large or (has_raw_spread and np.median(sds) < 0.2 and as_raw.mean() > 0.5):
            raise UserError(
                "expected standardised rows, and these look like the table's own values. Use predict(), which "
                "standardises them."
            )

    def require_columns(self, cells: Cells) -> None:
        if absent := [name for name in self.names if name not in cells.frame]:
            raise UserError(
                f"{cells.source}: the run needs the columns {listed(absent)}, which are not among "
                f"{listed(cells.frame) or 'these'}"
            )

    def _numeric(self, inputs: Tensor) -> tuple[list[Numeric], np.ndarray, np.ndarray, np.ndarray]:
        """The standardised columns, their part of `inputs`, and their ends in training, standardised and raw."""
        starts = np.cumsum([0, *(column.width for column in self.columns)])
        found = {k: own for k, own in zip(starts, self.columns, strict=False) if isinstance(own, Numeric) and own.sd}
        statistics = np.reshape([(own.mean, own.sd, own.low, own.high) for own in found.values()], (-1, 4)).T
        mean, sd, ends = statistics[0], statistics[1], statistics[2:]
        values = inputs.flatten(1)[:, list(found)].cpu().double().numpy(force=True)
        return list(found.values()), values, (ends - mean) / sd, ends

    def _cells(self, raw: Any) -> Cells:
        if isinstance(raw, Cells):
            return raw
        if isinstance(raw, str | PathLike):
            return read_cells(Path(raw).expanduser(), self.names, Dialect(na_values=self.na_values))
        frame = self._frame(raw).rename(columns=lambda name: plain(str(name)))
        if not len(frame):
            raise UserError("the inputs must have at least one row")
        if twice := set(frame.columns[frame.columns.duplicated()]) & set(self.names):
            raise UserError(f"the inputs have several columns named {listed(sorted(twice))}")
        return Cells.from_frame(frame.loc[:, frame.columns.isin(self.names)], self.na_values)

    def _frame(self, raw: Any) -> pd.DataFrame:
        order = [column.name for column in self.columns]
        if isinstance(raw, pd.Series):  # one column if it has the name of one, else one row
            return raw.to_frame() if [raw.name] == order else raw.to_frame().T
        try:
            if isinstance(raw, Mapping):
                return pd.DataFrame(raw if any(np.ndim(value) for value in raw.values()) else [raw])
            if isinstance(raw, pd.DataFrame) or (isinstance(raw, list) and raw and isinstance(raw[0], Mapping)):
                return pd.DataFrame(raw)
            array = np.asarray(raw.numpy(force=True) if isinstance(raw, Tensor) else raw, object)
        except (TypeError, ValueError) as error:
            raise UserError(f"the inputs do not make a table: {one_line(error)}") from error
        if array.shape[1:] != (len(order),) and not array.ndim == len(order) == 1:
            raise UserError(
                f"expected a DataFrame, or an array of shape (n, {len(order)}) with the columns {listed(order)}, "
                f"and got {array.shape}"
            )
        return pd.DataFrame(array, columns=order)


class Pixels(Encoding):
    """Images, as (pixel − offset) × scale for pixels from 0 to 255.

    It takes files, Pillow's images, and arrays from 0 to 255 or from 0 to 1, with channels first, last or left out.
    """

    kind: Literal["pixels"] = "pixels"
    offset: tuple[Annotated[float, Field(ge=0, le=255)], ...] = (0.0,)  # by channel
    scale: PositiveFloat
    resizes: bool = False  # whether arrays may have another size; files and Pillow's images always may

    @model_validator(mode="after")
    def _fits_its_shape(self) -> Self:
        if len(self.shape) != 3 or self.shape[0] not in (1, 3) or len(self.offset) != self.shape[0]:
            raise ValueError("it needs a shape of [channel, H, W], with 1 or 3 channels and an offset for each")
        return self

    @classmethod
    def fit(cls, pixels: Tensor, classes: tuple[str, ...]) -> Self:
        """To training images, [image, channel, H, W]. The median puts a plain background at the padding's 0."""
        offset = torch.stack([channel.median() for channel in pixels.unbind(1)]).clamp(0, 255)
        rms = math.sqrt((pixels - offset.view(-1, 1, 1)).square_().numpy().mean(dtype=float))
        if not rms:
            raise UserError("every training image is the same plain colour")
        return cls(shape=pixels.shape[1:], classes=classes, offset=tuple(offset.tolist()), scale=1 / rms, resizes=True)

    def scaled(self, pixels: Tensor) -> Tensor:
        """[image, *shape], from 0 to 255."""
        return (pixels - torch.tensor(self.offset, dtype=torch.float32).view(-1, 1, 1)).mul_(self.scale)

    def encode(self, raw: Any) -> Tensor:
        channels, size, picture = self.shape[0], self.shape[1:], str | PathLike | Image.Image
        items = [raw] if isinstance(raw, picture) else raw
        if isinstance(items, list | tuple) and items and all(isinstance(item, picture) for item in items):
            images = (from_pillow(own) if isinstance(own, Image.Image) else read_image(Path(own)) for own in items)
            return self.scaled(torch.stack([with_channels(resized(image, size), channels) for image in images]))
        pixels = self._channels_first(self._from_0_to_255(as_tensor(raw, "images").cpu()))
        return self.scaled(with_channels(resized(pixels, size), channels))

    @property
    def _ends(self) -> tuple[float, float]:
        """Of encoded values."""
        return -max(self.offset) * self.scale, (255 - min(self.offset)) * self.scale

    def _from_0_to_255(self, pixels: Tensor) -> Tensor:
        if pixels.dtype == torch.uint16:
            return pixels.float() / 257
        low, high = pixels.float().min().item(), pixels.float().max().item()
        if low >= 0 and high <= 1 + 1e-5:
            return 255 * pixels.float()
        looks_encoded = high <= 1.01 * self._ends[1] and bool((pixels % 1).any())
        if low < 0 or high > 255.01 or looks_encoded:
            raise UserError(
                f"expected pixels from 0 to 255 or from 0 to 1, and got values from {low:.3g} to {high:.3g}. "
                "Give the images as they were before any scaling."
            )
        return pixels

    def _channels_first(self, pixels: Tensor) -> Tensor:
        """→ [image, 1 or 3, H, W]."""
        if self.shape in (pixels.shape, (1, *pixels.shape), (*pixels.shape[2:], *pixels.shape[:2])):  # a single image
            pixels = pixels[None]
        if pixels.ndim == 2:
            return with_shape(pixels, self.shape)
        readings = [pixels[:, None]] if pixels.ndim == 3 else [pixels, pixels.movedim(-1, 1)] * (pixels.ndim == 4)
        for images in readings:
            fits = images.shape[2:] == self.shape[1:] or (self.resizes and min(images.shape[2:]) > 4)
            if images.shape[1] in (1, 3) and fits:
                return images
        channels, height, width = self.shape
        raise UserError(
            f"expected images of shape (n, {channels}, {height}, {width}) or (n, {height}, {width}, {channels}), "
            f"and got {tuple(pixels.shape)}"
        )

    def check(self, inputs: Tensor) -> None:
        """Leaves room for added noise."""
        (low, high), (least, most) = self._ends, (end.item() for end in inputs.aminmax())
        span = high - low
        outside = most > high + 3 * span or not low - span / 20 <= inputs.median() <= high + span / 20
        if outside or (least >= 0 and 0 < most <= 1 and self._looks_like_fractions(inputs.cpu().float(), most)):
            raise UserError(
                f"expected images scaled as in training, from {low + 0:.3g} to {high:.3g}, and got values from "
                f"{least:.3g} to {most:.3g}. Use predict(), which scales them."
            )

    def _looks_like_fractions(self, inputs: Tensor, most: float) -> bool:
        """As ToTensor gives them, and unlike an encoded image that happens to be dim."""

        def are_whole(values: Tensor) -> bool:
            return bool(((values - values.round()).abs() < 0.01).all())

        decoded = inputs / self.scale + torch.tensor(self.offset).view(-1, 1, 1)
        return most == 1 or (are_whole(255 * inputs) and not are_whole(decoded))


AnyEncoding = Annotated[Numbers | Spins | Waves | Standardised | Columns | Pixels, Field(discriminator="kind")]
