"""The 40 × 40 snapshots published by Mehta et al. (arXiv:1803.08823)."""

import pickle
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.base import data_root
from spinbayes.data.measured import Group
from spinbayes.data.phases import PhaseData
from spinbayes.errors import UserError
from spinbayes.physics.exact import CRITICAL_TEMPERATURE
from spinbayes.reading.states import to_spins
from spinbayes.storage import exists
from spinbayes.validation import checked

SIZE = 40
ROWS = 10_000
PUBLISHED_TEMPERATURES = [0.25 * k for k in range(1, 17)]
FILE_NAME = "Ising2DFM_reSample_L40_T={}.pkl"

# Neighbouring rows of a file are correlated, so each split keeps to a block of its own.
BLOCKS = {"train": range(7_000), "val": range(7_000, 8_500), "test": range(8_500, ROWS), "critical": range(ROWS)}


class _Pickled:
    """Only notes what a pickle passes. NumPy's own constructors could be made to take bytes for pointers."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def to_array(self) -> np.ndarray:
        _, shape, dtype, is_fortran, content = self.state
        values = np.frombuffer(content, dtype.state[1] + dtype.arguments[0])  # which refuses objects
        return values.reshape(shape, order="F" if is_fortran else "C")


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        rebuilds = name == "_reconstruct" and module in {"numpy.core.multiarray", "numpy._core.multiarray"}
        if rebuilds or (module, name) in {("numpy", "ndarray"), ("numpy", "dtype")}:
            return _Pickled
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not part of a NumPy array")


def read_array(path: Path, size: int, dtype: type) -> np.ndarray:
    try:
        with path.open("rb") as file:
            array = _ArrayUnpickler(file).load().to_array()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(f"{path} is cut off, damaged or not one of Mehta's files: {error}") from error
    if not (np.issubdtype(array.dtype, dtype) and array.size == size):
        raise UserError(f"{path} should hold one {dtype.__name__} array of {size:,} values, as Mehta's file does")
    return array


def read_packed(path: Path, n_temperatures: int) -> np.ndarray:
    """The bits of one published file, [temperature, row, byte]."""
    return read_array(path, n_temperatures * ROWS * SIZE**2 // 8, np.uint8).reshape(n_temperatures, ROWS, -1)


class Mehta(PhaseData):
    """Reads a file for each temperature, or the joined `T=All` file. T = 4.00 is left out.

    Labels come from the temperatures, so the published label file, in which 1 means ordered, is not needed.
    """

    size = SIZE
    critical_temperature = CRITICAL_TEMPERATURE["square"]
    label_advice = "They were not used: these labels come from the temperatures."

    @checked
    def __init__(
        self,
        path: str | None = None,
        ordered_below: PositiveFloat = 2.0,
        disordered_above: PositiveFloat = 2.5,
        n_train: PositiveInt = 20_000,
        n_val: PositiveInt = 5_000,
        n_test: PositiveInt = 5_000,
        n_critical: NonNegativeInt = 3_000,
        batch_size: PositiveInt = 128,
        seed: NonNegativeInt = 0,
        root: str | None = None,
    ) -> None:
        self.path = Path(path).expanduser() if path else data_root(root) / "mehta"
        sizes = {"train": n_train, "val": n_val, "test": n_test, "critical": n_critical}
        super().__init__(PUBLISHED_TEMPERATURES[:-1], ordered_below, disordered_above, sizes, batch_size, seed)

    @cached_property
    def packed(self) -> dict[float, np.ndarray]:
        """The bits at each temperature, [row, byte]."""
        joined = self.path if self.path.is_file() else self.path / FILE_NAME.format("All")
        if joined.is_file():
            return dict(zip(PUBLISHED_TEMPERATURES, read_packed(joined, len(PUBLISHED_TEMPERATURES)), strict=True))
        files = {t: self.path / FILE_NAME.format(f"{t:.2f}") for t in PUBLISHED_TEMPERATURES[:-1]}
        if missing := [file.name for file in files.values() if not exists(file)]:
            raise UserError(
                f"{self.path} has neither {joined.name} nor {missing[0]}. Put the Ising files of Mehta et al. "
                "(arXiv:1803.08823) there, or set data.path to their folder."
            )
        return {temperature: read_packed(file, 1)[0] for temperature, file in files.items()}

    def groups(self) -> Iterator[Group]:
        published = (self.path.parent if self.path.is_file() else self.path) / FILE_NAME.format("All_labels")
        count = len(PUBLISHED_TEMPERATURES)
        labels = read_array(published, count * ROWS, np.integer).reshape(count, -1) if published.is_file() else None
        for index, temperature in enumerate(PUBLISHED_TEMPERATURES[:-1]):
            spins = to_spins(self.packed[temperature], SIZE**2).reshape(-1, SIZE, SIZE)
            yield Group(temperature, spins, None if labels is None else labels[index])

    def snapshots(self, name: str, temperatures: list[float], counts: list[int]) -> np.ndarray:
        block = BLOCKS[name]
        if max(counts) > len(block):
            raise UserError(f"data.n_{name} can be at most {len(block) * len(counts):,} with Mehta's files")
        generator = np.random.default_rng([self.seed, *name.encode()])
        chosen = [
            self.packed[temperature][np.sort(generator.choice(block, count, replace=False))]
            for temperature, count in zip(temperatures, counts, strict=True)
        ]
        return to_spins(np.concatenate(chosen), SIZE**2).reshape(-1, 1, SIZE, SIZE)
