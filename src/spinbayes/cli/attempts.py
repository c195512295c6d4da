"""A command that was cut short and is given again, by a user or by Slurm, goes on in the folder that it had."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spinbayes.cli import slurm
from spinbayes.store.claims import refuse_if_used

DEFAULT_FOLDERS = "outputs/*/*"  # as run_dir has them in common.yaml


class Attempt(NamedTuple):
    """A command, with no `run_dir`, and the Slurm job that runs it. The file `record` tells a folder's own."""

    record: str
    command: str
    job: str | None

    def _recorded_in(self, folder: Path, or_resumed: bool = False) -> dict[str, object]:
        """The folder's record, if it is of this command. Resuming adds its changes to the recorded one."""
        with suppress(OSError, ValueError, RecursionError):
            content = json.loads((folder / self.record).read_bytes()) if (folder / self.record).is_file() else None
            command = str(content.get("command")) if isinstance(content, dict) else ""
            if content and (command == self.command or (or_resumed and command.startswith(f"{self.command} "))):
                return content
        return {}

    def _began(self, folder: Path) -> bool:
        return slurm.was_requeued() and self._recorded_in(folder).get("job") == self.job

    def folder_before_requeue(self) -> Path | None:
        """The default folder is named after the time, so a requeued job has to look for its own."""
        folders = Path().glob(DEFAULT_FOLDERS) if slurm.was_requeued() else ()
        return max(filter(self._began, folders), default=None)

    def continues(self, folder: Path, in_sweep: bool = False) -> bool:
        """False for a free folder. One that holds anything but an earlier attempt is refused."""
        earlier = self._recorded_in(folder, or_resumed=in_sweep)
        if earlier and (in_sweep or earlier.get("finished") is False or self._began(folder)):
            return True
        refuse_if_used(folder)
        return False
