"""The named arrays in a binary file. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spinbayes.errors import UserError
from spinbayes.limits import require_memory

HDF5 = (".h5", ".hdf5", ".hdf")
BINARY = (".npy", ".npz", *HDF5)


class _NpyFile:
    """Maps the file anew for each slice, so that the pages already read do not stay in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        whole = np.lib.format.open_memmap(path, "r")
        self.shape, self.dtype = whole.shape, whole.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(np.lib.format.open_memmap(self.path, "r")[index])


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, Any]]:
    """Each value has a `shape` and a `dtype`, and gives an array when it is sliced."""
    with ExitStack() as files:
        try:
            if path.suffix.lower() == ".npy":
                yield {"array": _NpyFile(path)}
            elif path.suffix.lower() == ".npz":
                archive: Any = np.lib.npyio.NpzFile(files.enter_context(path.open("rb")), allow_pickle=False)
                n_bytes = sum(member.file_size for member in archive.zip.infolist())
                require_memory(n_bytes, f"unpacking {path}", "Save the states as .npy, which is read in pieces.")
                yield dict(archive)
            else:
                yield _hdf5_arrays(files.enter_context(h5py.File(path, "r")))
        except UserError:
            raise
        except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{path} is cut off, damaged, or holds more than plain arrays: {error}") from error


def _hdf5_arrays(file: h5py.File) -> dict[str, Any]:
    arrays: dict[str, Any] = {name: np.asarray(value) for name, value in file.attrs.items()}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            if item.external or item.is_virtual:
                raise UserError(f"{file.filename}: {name} keeps its values in other files, which are not followed")
            arrays[name] = item
            arrays.update({key: np.asarray(value) for key, value in item.attrs.items() if key not in arrays})

    file.visititems(visit)
    return arrays
