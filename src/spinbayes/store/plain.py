"""Reading a folder's files as plain values and tensors, and as nothing else."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml

from spinbayes.errors import UserError, one_line
from spinbayes.limits import require_memory
from spinbayes.storage import atomic_write, exists

MAX_TEXT_BYTES = 2**23
MAX_DEPTH = 32


@contextmanager
def blaming(path: Path, fault: str = "is cut off or damaged") -> Iterator[None]:
    """Libraries can raise nearly anything at what a damaged file holds."""
    try:
        yield
    except UserError, OSError, MemoryError:
        raise
    except Exception as error:
        raise UserError(f"{path} {fault}: {one_line(error)}") from error


def _require_file(path: Path) -> None:
    if not (exists(path) and path.is_file()):  # reading a pipe would never end
        raise UserError(f"{path} is missing")


def _read_text(path: Path) -> bytes:
    _require_file(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(f"{path} is larger than {MAX_TEXT_BYTES // 2**20} MB, which no run's is")
    return path.read_bytes()


def read_json(path: Path) -> Any:
    with blaming(path):
        return json.loads(_read_text(path))


def read_yaml(path: Path) -> Any:
    """Tags build other things than plain values, and aliases can make a few lines into billions."""
    text, depth = _read_text(path), 0
    with blaming(path):
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if getattr(event, "tag", None) or getattr(event, "anchor", None) or depth > MAX_DEPTH:
                raise ValueError(f"line {event.start_mark.line + 1} has a YAML tag, an anchor or too deep a nesting")
        return yaml.safe_load(text)


def read_tensors(path: Path) -> Any:
    _require_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            require_memory(sum(member.file_size for member in archive.infolist()), str(path), "Use a larger machine.")
            if archive.testzip():  # torch.load does not look at the checksums
                raise zipfile.BadZipFile
        return torch.load(path, map_location="cpu", weights_only=True)
    except UserError:
        raise
    except Exception as error:  # torch's own message advises loading it unsafely
        raise UserError(f"{path} is cut off or damaged, or holds more than tensors and plain values") from error


def write_tensors(path: Path, content: dict[str, Any]) -> None:
    try:
        with atomic_write(path) as file:
            torch.save(content, file)
    except RuntimeError as error:  # torch hides a full disk, or a signal, behind an error of its own
        if isinstance(error.__context__, SystemExit):
            raise error.__context__ from None
        raise UserError(f"{path} could not be written: {error.__context__ or error}") from error
