"""The named arrays of a binary file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spinbayes.limits import require_memory
from spinbayes.reading.given import as_array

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
        if hasattr(item, "detach"):
            return as_array(item.to_dense(), "tensor")
        item.check_format()  # toarray trusts the indices
        return item.toarray()
    return np.asarray(item) if isinstance(item, int | float | str | bytes | np.generic) else item
