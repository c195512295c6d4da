"""Who may write in an output folder: one command, and one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from spinbayes.errors import UserError
from spinbayes.storage import PARTIAL_FILES, exists

_LOCK = ".lock"
_BEFORE_THE_RECORD = {"figures", "config.yaml", "held_out.pt"}


def _are_leftovers(path: Path) -> bool:
    """A run makes `figures` first, and its config lists its choices. A user's own files may have the same names."""
    figures, config = path / "figures", path / "config.yaml"
    is_ours = not config.exists() or (config.is_file() and b"\nchoices:\n" in config.read_bytes())
    return is_ours and figures.is_dir() and not any(figures.iterdir())


def refuse_if_used(path: Path) -> None:
    """What a run wrote before it was killed with no `run.json` yet does not count, nor does a failed job's record."""
    if not exists(path):
        return
    if path.is_dir():
        names = {entry.name for entry in path.iterdir() if not entry.match(PARTIAL_FILES)} - {_LOCK, "job.json"}
        if not names or (names <= _BEFORE_THE_RECORD and _are_leftovers(path)):
            return
    hint = ", or continue that run with resume=" if (path / "run.json").exists() else "."
    raise UserError(f"{path} already holds something, and is never overwritten. Choose another run_dir{hint}")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """The system releases the lock when its process dies, however that happens."""
    path.mkdir(parents=True, exist_ok=True)
    for entry in path.iterdir():  # further down, a file is only ever replaced and never written through
        if entry.is_symlink() or entry.is_fifo() or entry.is_char_device() or entry.is_block_device():
            raise UserError(f"{entry} is a link or a device, and writing there could reach outside {path}. Remove it.")
    try:
        lock = FileLock(path / _LOCK).acquire(timeout=0)
    except Timeout:
        raise UserError(f"another process is writing to {path}. Wait for it to end, or stop it.") from None
    with lock:
        yield
