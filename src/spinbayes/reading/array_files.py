"""Opening binary files of arrays. Nothing that could run code is ever unpickled."""

import io
import math
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.reading.arrays import Arrays
from spinbayes.reading.hdf5 import hdf5_arrays, is_hdf5
from spinbayes.reading.images import IMAGE_FORMATS, brightness
from spinbayes.reading.sources import (
    File,
    is_packed,
    opened,
    parsing,
    require_small_unpacked,
    suffix_of,
    unpacked_size,
)

_REFUSED = dict.fromkeys(
    [".pkl", ".pickle", ".joblib"], "is a pickle, and opening one can run code. Save it as .npy, or use data=mehta"
)
_REFUSED |= dict.fromkeys([".rds", ".rda", ".rdata"], "is in R's own format. Save it with write.csv or write.table")
_REFUSED |= dict.fromkeys([".xls", ".ods"], "is a kind of workbook that is not read. Save it as .xlsx or .csv")


class _NpyFile:
    """Maps the file anew for each slice, so that the pages already read do not stay in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        whole = np.lib.format.open_memmap(path, "r")
        self.shape, self.dtype = whole.shape, whole.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(np.lib.format.open_memmap(self.path, "r")[index])


@contextmanager
def open_arrays(file: File) -> Iterator[Arrays | None]:
    """None for a table."""
    if reason := _REFUSED.get(suffix_of(file)):
        raise UserError(f"{file} {reason}.")
    with opened(file) as stream:
        start = stream.read(8192)
        stream.seek(0)
        if is_hdf5(start, file):
            with hdf5_arrays(stream, start, file) as stored:
                yield stored
            return
        with parsing(file):
            arrays = _loaded(stream, start, file)
    yield arrays


def _loaded(stream: BinaryIO, start: bytes, file: File) -> Arrays | None:
    suffix, arrays = suffix_of(file), Arrays()
    if start.startswith(b"\x93NUMPY") or suffix == ".npy":
        arrays.add_stored("", _lone_npy(stream, file))
    elif suffix == ".npz":
        _add_npz(arrays, stream, file)
    elif suffix == ".mat" and b"\0" in start:  # Octave and others write text under that suffix
        _add_matlab(arrays, stream, file)
    elif suffix in (".pt", ".pth"):
        arrays.add("", _tensors(stream, file))
    elif suffix in IMAGE_FORMATS:
        arrays.by_name["image"], arrays.is_image = brightness(stream, file), True
    else:
        return None
    return arrays


def _require_room(n_bytes: int, file: File) -> None:
    require_small_unpacked(n_bytes, file)
    require_memory(n_bytes, f"unpacking {file}", "Save the states as .npy, which is read in pieces.")


def _npy_header(stream: BinaryIO) -> tuple[int, bool]:
    """The bytes that follow it, and whether they are a pickle."""
    version = np.lib.format.read_magic(stream)
    read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return math.prod(shape) * dtype.itemsize, dtype.hasobject


def _npy(stream: BinaryIO, file: File) -> np.ndarray | None:
    """None for a pickle."""
    n_bytes, is_pickle = _npy_header(stream)
    _require_room(n_bytes, file)
    stream.seek(0)
    return None if is_pickle else np.lib.format.read_array(stream, allow_pickle=False)


def _lone_npy(stream: BinaryIO, file: File) -> Any:
    n_bytes, is_pickle = _npy_header(stream)
    if is_pickle:
        raise UserError(
            f"{file} holds Python objects, and opening those can run code. Save plain arrays, as with np.savez."
        )
    if is_packed(file):
        stream.seek(0)
        array: Any = _npy(stream, file)
    else:
        array = _NpyFile(Path(str(file)))
        stream.seek(n_bytes, io.SEEK_CUR)
    if stream.read(1):
        raise UserError(f"{file} goes on after its array, as when np.save is called twice. Save them as one array.")
    return array


def _add_npz(arrays: Arrays, stream: BinaryIO, file: File) -> None:
    with zipfile.ZipFile(stream) as archive:
        _require_room(unpacked_size(archive), file)
        for member in archive.namelist():
            with archive.open(member) as content:
                item = _npy(cast(BinaryIO, content), file) if member.endswith(".npy") else None
            arrays.add(member.removesuffix(".npy"), item)


def _add_matlab(arrays: Arrays, stream: BinaryIO, file: File) -> None:
    from scipy.io import loadmat, whosmat

    # A variable of doubles is stored as bytes where that loses nothing.
    _require_room(sum(math.prod(shape) for _, shape, _ in whosmat(stream)), file)
    stream.seek(0)
    variables = loadmat(stream, simplify_cells=True, spmatrix=False)
    arrays.is_column_major = True
    arrays.add("", {name: item for name, item in variables.items() if not name.startswith("__")})


def _tensors(stream: BinaryIO, file: File) -> Any:
    import torch

    if zipfile.is_zipfile(stream):
        _require_room(unpacked_size(zipfile.ZipFile(stream)), file)
    stream.seek(0)
    try:
        return torch.load(stream, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{file} is damaged, or holds more than tensors, and opening that could run code. Save tensors alone."
        ) from error
