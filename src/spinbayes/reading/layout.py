"""What the user has said of the files' contents. `read_snapshots` describes each option."""

from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from spinbayes.errors import UserError
from spinbayes.reading.words import plain
from spinbayes.validation import STRICT_NUMBERS

MAX_STATES = 16  # of a site
KINDS = ("labels", "temperatures", "energies", "control", "counts")  # of the values that go with a state


def _as_list(items: Any) -> Any:
    return [items] if isinstance(items, str | int | float) else items


Text = Annotated[str, BeforeValidator(lambda own: str(own) if isinstance(own, int | float | PathLike) else own)]
Name = Annotated[Text, AfterValidator(plain)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]
StateCount = Annotated[int, Field(ge=2, le=MAX_STATES)]
Decimal = Literal["point", "comma"]
Axis = Literal["state", "control", "spin", "x", "y", "z"]
Shape = Annotated[tuple[PositiveInt, ...], BeforeValidator(_as_list), Field(min_length=1, max_length=3)]


@dataclass(frozen=True, kw_only=True, config=STRICT_NUMBERS)
class Dialect:
    """How a table was saved."""

    charset: str = "utf-8"
    decimal: Decimal | None = None
    na_values: Names = ()
    sheet: Text | None = None
    header: bool | None = None
    skip_lines: NonNegativeInt = 0


@dataclass(frozen=True, kw_only=True, config=STRICT_NUMBERS)
class Layout(Dialect):
    labels: Text | None = None
    temperatures: Text | None = None
    energies: Text | None = None
    control: Text | None = None
    counts: Text | None = None
    ordered_label: Name | None = None
    spins: Text | None = None
    ignore: Names = ()
    axes: tuple[Axis, ...] | None = None
    shape: Shape | None = None
    size: PositiveInt | None = None
    up: Name | None = None
    q: StateCount | None = None
    missing: Literal["keep", "drop"] = "keep"
    # What the task knows.
    wants_lattice: bool = True  # whether a flat state is L × L if it can be
    row_width: int | None = None  # a row of so many values is a state; -1 stands for any number
    label_names: tuple[str, ...] = ()  # the ordered one and the disordered one, of a trained run

    def check(self) -> None:
        axes = self.axes or ()
        lattice = [axis for axis in axes if axis in ("x", "y", "z")]
        if len(set(lattice)) < len(lattice) or axes.count("control") > 1:
            raise UserError("data.axes may name each of control, x, y and z only once")
        if axes and bool(lattice) == ("spin" in axes):
            raise UserError("data.axes needs the spins' axes: either spin, or those of a lattice, as in [state,y,x]")
        if self.size and self.shape not in (None, (self.size, self.size)):
            raise UserError("give either data.size or data.shape")

    @property
    def sources(self) -> dict[str, str]:
        """From each kind of value that was named to where it is."""
        return {kind: source for kind in KINDS if (source := getattr(self, kind))}

    @property
    def state_shape(self) -> tuple[int, ...] | None:
        return (self.size, self.size) if self.size else self.shape
