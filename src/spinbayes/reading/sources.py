"""Which files a path stands for, and their bytes. A zip archive is a folder."""

import bz2
import glob
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import compress
from pathlib import Path, PurePath
from typing import Any, BinaryIO, cast

import h5py

from spinbayes.errors import UserError, one_line
from spinbayes.reading.images import IMAGE_FORMATS
from spinbayes.reading.words import listed, natural_order
from spinbayes.storage import exists

type File = Path | zipfile.Path

MAX_UNPACKED_BYTES = 2**32
MAX_DEPTH = 20  # of folders; a link to a folder above would never end

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SUFFIXES = {".npy", ".npz", ".h5", ".hdf5", ".hdf", ".mat", ".jld2", ".pt", ".pth", ".xlsx", ".parquet"}
_SUFFIXES |= {".txt", ".dat", ".csv", ".tsv", ".out", ".zip", *_DECOMPRESSORS}
_NO_STATES = re.compile(
    r"readme|licen[cs]e|copying|notes?|log|info|param(eter)?s|requirements|labels|energies|temperatures", re.IGNORECASE
)


def suffix_of(file: File) -> str:
    """Of its content, if it is compressed."""
    name = PurePath(file.name.lower())
    return (name.with_suffix("") if name.suffix in _DECOMPRESSORS else name).suffix


def is_packed(file: File) -> bool:
    return isinstance(file, zipfile.Path) or file.suffix.lower() in _DECOMPRESSORS


@contextmanager
def opened(file: File) -> Iterator[BinaryIO]:
    """Decompressed. A fault of the disk or of the compression becomes a message."""
    try:
        with file.open("rb") as raw, _DECOMPRESSORS.get(file.suffix.lower(), lambda own: own)(raw) as stream:
            yield cast(BinaryIO, stream)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if cause := getattr(error, "strerror", None):
            raise UserError(f"{file} cannot be read: {cause}") from error
        raise damaged(file, error) from error


def damaged(file: File, error: Exception) -> UserError:
    return UserError(f"{file} is cut off or damaged: {one_line(error)}")


@contextmanager
def parsing(file: File) -> Iterator[None]:
    """For calls into a parser, which may raise anything at a damaged file."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise damaged(file, error) from error


def require_small_unpacked(n_bytes: int, file: File, most: int = MAX_UNPACKED_BYTES) -> None:
    if n_bytes > most:
        raise UserError(
            f"{file} holds over {most // 2**20:,} MB once it is unpacked. Split it, or keep fewer rows or columns."
        )


def stored_size(file: File) -> int:
    """As the disk or its archive gives it. A compressed file's content can be measured only by reading it."""
    return file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size


def unpacked_size(archive: zipfile.ZipFile) -> int:
    """zipfile reads no further than the sizes that are declared."""
    return sum(member.file_size for member in archive.infolist())


def unzipped(file: File, archives: ExitStack) -> File:
    """The root of an archive, which `archives` closes. Any other file as it is."""
    if not isinstance(file, Path) or file.suffix.lower() != ".zip" or not file.is_file():
        return file
    with parsing(file):
        return zipfile.Path(archives.enter_context(zipfile.ZipFile(file)))


class FileSearch:
    """The `files` of a path, folder, archive or glob in natural order, and `notes` on what was passed over."""

    def __init__(self, pattern: str, is_reserved: Callable[[File], bool], archives: ExitStack) -> None:
        self._is_reserved, self._archives = is_reserved, archives
        self._passed: dict[str, list[str]] = {}
        path = Path(pattern).expanduser()
        if exists(path):
            self.files = self._within(path, 0)
        else:
            matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
            self.files = self._among(matches, 0, named=True)
        self.files.sort(key=natural_order)
        self.notes = [f"Passed over {reason}: {listed(names)}." for reason, names in self._passed.items() if names]
        if not self.files:
            hint = " ".join(self.notes) or ("It is empty." if exists(path) else "Nothing has that name.")
            raise UserError(f"data.path={pattern} names no data file. {hint}")

    def _within(self, entry: File, depth: int) -> list[File]:
        entry = unzipped(entry, self._archives)
        if not entry.is_dir():
            return [entry]
        if depth > MAX_DEPTH:
            raise UserError(f"{entry} lies over {MAX_DEPTH} folders deep. Look for a link that leads in a circle.")
        entries: list[File] = list(entry.iterdir())
        return self._among(entries, depth + 1, named=isinstance(entry, zipfile.Path) and len(entries) == 1)

    def _among(self, entries: Iterable[File], depth: int, named: bool) -> list[File]:
        """Data files, else sub-folders' files, else images: what lies beside the data is often a plot or a backup."""
        seen = [own for own in entries if not own.name.startswith((".", "__MACOSX", "~$"))]
        seen = sorted((own for own in seen if not self._is_reserved(own)), key=natural_order)
        folders, files = [own for own in seen if own.is_dir()], [own for own in seen if not own.is_dir()]
        images = [own for own in files if suffix_of(own) in IMAGE_FORMATS and not named]
        others = [own for own in files if named or suffix_of(own) not in IMAGE_FORMATS]
        is_data = [named or _is_data(own) for own in others]
        self._pass("as no files of states", [own for own, kept in zip(others, is_data, strict=True) if not kept])
        data = list(compress(others, is_data))
        if data:
            self._pass("as sub-folders beside data files, which a glob can name", folders)
        found = [file for own in data or folders for file in self._within(own, depth)]
        if found:
            self._pass("as pictures beside the data", images)
        return found or images

    def _pass(self, reason: str, entries: list[File]) -> None:
        self._passed.setdefault(reason, []).extend(entry.name for entry in entries)


def _is_data(file: File) -> bool:
    if _NO_STATES.fullmatch(file.stem):
        return False
    is_known = file.suffix.lower() in _SUFFIXES or bool(re.fullmatch(r".*\.\d+|[^.]*\d", file.name))
    return is_known or (isinstance(file, Path) and h5py.is_hdf5(file))
