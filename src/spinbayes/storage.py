"""Finding and writing files, so that a failing disk or a crash loses nothing."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL_FILES = ".*.partial"


def exists(path: Path) -> bool:
    """`Path.exists` also says no when it may not look, or when the disk fails. This raises those errors."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def remove_partial_files(folder: Path) -> None:
    """Those that a killed process left behind."""
    for file in folder.rglob(PARTIAL_FILES):
        file.unlink()


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))
