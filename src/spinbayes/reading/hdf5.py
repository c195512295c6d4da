"""HDF5 files, which include MATLAB's v7.3 and Julia's JLD2."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import h5py

from spinbayes.errors import UserError
from spinbayes.reading.arrays import Arrays
from spinbayes.reading.sources import (
    File,
    is_packed,
    parsing,
    require_small_unpacked,
    suffix_of,
)

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_USER_BLOCKS = (0, 512, 1024, 2048, 4096)  # the lengths of what a program may put in front


def is_hdf5(start: bytes, file: File) -> bool:
    """By the first bytes. The suffix counts too, so that a damaged file is not taken for text."""
    is_signed = any(start.startswith(_SIGNATURE, at) for at in _USER_BLOCKS)
    return is_signed or suffix_of(file) in (".h5", ".hdf5", ".hdf", ".jld2")


@contextmanager
def hdf5_arrays(stream: BinaryIO, start: bytes, file: File) -> Iterator[Arrays]:
    is_reversed = start.startswith((b"MATLAB", b"HDF5-based Julia", b"Julia")) or suffix_of(file) in (".mat", ".jld2")
    arrays = Arrays(is_column_major=is_reversed, is_reversed=is_reversed)
    with parsing(file):
        root = h5py.File(stream if is_packed(file) else file, "r")
    with root:
        with parsing(file):
            _add_all(arrays, root, file)
        yield arrays


def _add_all(arrays: Arrays, root: h5py.File, file: File) -> None:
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
