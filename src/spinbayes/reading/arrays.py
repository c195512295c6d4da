"""The named arrays in a binary file. Nothing that could run code is ever unpickled."""

import io
import math
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, cast

import h5py
import numpy as np

from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.reading.given import as_array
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

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_REFUSED = dict.fromkeys(
    [".pkl", ".pickle", ".joblib"], "is a pickle, and opening one can run code. Save it as .npy, or use data=mehta"
)
_REFUSED |= dict.fromkeys([".rds", ".rda", ".rdata"], "is in R's own format. Save it with write.csv or write.table")
_REFUSED |= dict.fromkeys([".xls", ".ods"], "is a kind of workbook that is not read. Save it as .xlsx or .csv")
_MAX_NESTING = 20


@dataclass
class Arrays:
    """Each has a `shape` and a `dtype`, and gives an array when it is sliced. A name is a path, such as run/T."""

    by_name: dict[str, Any] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # whatever is no array
    is_column_major: bool = False
    is_reversed: bool = False  # whether the axes are stored in the reverse of the order that their program shows
    is_image: bool = False  # then the one array is [frame, y, x]

    def add_stored(self, name: str, array: Any) -> None:
        """One that is read only when it is sliced, unless it is a record of several."""
        if array.dtype.names and not array.dtype.hasobject:
            require_memory(math.prod(array.shape) * array.dtype.itemsize, "its records", "")
            self.add(name, array[()])
        else:
            self.by_name[name or "array"] = array

    def add(self, name: str, item: Any, depth: int = 0) -> None:
        """An array, or containers of them."""
        if depth > _MAX_NESTING:
            raise ValueError("its containers are nested too deeply")
        if isinstance(item, np.ndarray) and item.dtype.names:
            item = {key: item[key] for key in item.dtype.names}
        if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
            parts = [_plain(own) for own in (item.ravel() if isinstance(item, np.ndarray) else item)]
            is_regular = all(isinstance(own, np.ndarray) for own in parts) and len({own.shape for own in parts}) == 1
            item = np.stack(parts) if is_regular else dict(enumerate(parts))
        if isinstance(item, Mapping):
            for key, own in item.items():
                self.add(f"{name}/{key}".lstrip("/"), own, depth + 1)
        elif isinstance(array := _plain(item), np.ndarray):
            self.by_name[name or "array"] = array
        else:
            self.unread.append(name)


def _plain(item: Any) -> Any:
    """As a NumPy array, if it is a tensor, a sparse matrix, a number or a word."""
    if hasattr(item, "toarray") or (hasattr(item, "detach") and not item.is_complex()):
        require_memory(9 * math.prod(item.shape), "its array", "Split it into several files.")
        return item.toarray() if hasattr(item, "toarray") else as_array(item.to_dense(), "tensor")
    return np.asarray(item) if isinstance(item, int | float | str | bytes | np.generic) else item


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
    suffix, arrays = suffix_of(file), Arrays()
    if suffix in _REFUSED:
        raise UserError(f"{file} {_REFUSED[suffix]}.")
    with opened(file) as stream:
        start = stream.read(4096 + 8)
        stream.seek(0)
        # MATLAB and Julia put a block of their own in front.
        if any(start.startswith(_HDF5_SIGNATURE, at) for at in (0, 512, 1024, 2048, 4096)) or suffix in (
            ".h5",
            ".hdf5",
            ".hdf",
            ".jld2",
        ):
            with parsing(file):
                root = h5py.File(stream if is_packed(file) else file, "r")
            with root:
                arrays.is_column_major = arrays.is_reversed = start.startswith(
                    (b"MATLAB", b"HDF5-based Julia", b"Julia")
                ) or suffix in (".mat", ".jld2")
                with parsing(file):
                    _add_hdf5(arrays, root, file)
                yield arrays
            return
        with parsing(file):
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
                arrays = None  # type: ignore[assignment]
    yield arrays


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


def _add_hdf5(arrays: Arrays, root: h5py.File, file: File) -> None:
    def add_attributes(name: str, item: Any) -> None:
        for key in item.attrs:
            if not key.startswith(("MATLAB_", "julia_", "H5PATH")):
                arrays.add(f"{name}/{key}".lstrip("/"), item.attrs[key])

    def checked(dataset: h5py.Dataset) -> h5py.Dataset:
        if dataset.external or dataset.is_virtual:
            raise UserError(f"{file}: {dataset.name} keeps its values in other files, which are not followed")
        if dataset.compression:
            require_small_unpacked(dataset.size, file)
        return dataset

    def visit(name: str, link: Any) -> None:
        item = None if isinstance(link, h5py.ExternalLink) else root.get(name)
        if item is None or item.file != root:
            arrays.unread.append(f"{name} (an outward link)")
            return
        if name.startswith(("#", "_types")) or "MATLAB_sparse" in item.parent.attrs:  # those programs' own records
            return
        if "MATLAB_sparse" in item.attrs and "data" in item:
            from scipy.sparse import csr_array

            parts = tuple(checked(item[key])[()] for key in ("data", "ir", "jc"))
            arrays.add(name, csr_array(parts, shape=(len(parts[2]) - 1, int(item.attrs["MATLAB_sparse"]))))
        elif not isinstance(item, h5py.Dataset):
            pass
        elif item.shape is None or item.attrs.get("MATLAB_class") == b"char":
            arrays.unread.append(name)
        elif h5py.check_ref_dtype(item.dtype):  # a cell array, or a vector of arrays
            targets = (root[reference] for reference in checked(item)[()].ravel() if reference)
            arrays.by_name |= {
                f"{name}/{k}": checked(own) for k, own in enumerate(targets) if isinstance(own, h5py.Dataset)
            }
        else:
            arrays.add_stored(name, checked(item))
        add_attributes(name, item)

    add_attributes("", root)
    links: dict[str, Any] = {}
    root.visititems_links(links.__setitem__)  # h5py garbles an error that is raised in its callback
    for name, link in links.items():
        visit(name, link)
