"""What may change when a run is continued, and the checks that nothing else has."""

import json
import shlex

from omegaconf import DictConfig, OmegaConf

from spinbayes.cli.config.build import stored_form
from spinbayes.cli.config.overrides import typed_overrides
from spinbayes.cli.job import command_line
from spinbayes.cli.reopen import reopen_config
from spinbayes.data.base import Data
from spinbayes.errors import UserError
from spinbayes.reading.layout import KINDS
from spinbayes.storage import exists
from spinbayes.store.folder import Record, RunFolder
from spinbayes.store.held_out import Stored

# Where the data lie may change, since their content is checked.
_PLACES = ("ood.root", *(f"data.{key}" for key in ("root", "path", *KINDS)))
_LENGTHS = {"trainer.max_steps": -1, "trainer.max_epochs": None}


def resumed_config(asked: DictConfig, folder: RunFolder) -> DictConfig:
    """The run's own config. Only how long it trains, and where, may change."""
    config, typed = reopen_config(folder, asked.trust), typed_overrides().keys() - {"resume", "trust"}
    if folder.record().is_evaluation:
        raise UserError(f"{folder.path} holds an evaluation, which cannot be resumed")
    if typed & _LENGTHS.keys():  # a new length replaces the old one, whether that was in steps or in epochs
        for key, unset in _LENGTHS.items():
            OmegaConf.update(config, key, unset)
    places = [key for key in _PLACES if isinstance(OmegaConf.select(config, key, default=0), str | None)]
    for key in sorted(typed):
        if not (key.startswith("trainer.") or key in ("threads", "kernels", *places)):
            raise UserError(
                f"resume continues a run as it was set up, so {key} cannot change; "
                "only trainer.*, threads, kernels and the paths of its data can"
            )
        OmegaConf.update(config, key, OmegaConf.select(asked, key), force_add=True)
    return config


def resumed_command(record: Record) -> str:
    """The first command with the changes since, which repeats the whole run."""
    changes = [word for word in command_line("train.py")[2:] if not word.startswith(("resume=", "trust=", "--"))]
    if (typed := typed_overrides().keys()) & _LENGTHS.keys():
        changes += [f"{key}={json.dumps(unset)}" for key, unset in _LENGTHS.items() if key not in typed]
    added = f" {shlex.join(changes)}" if changes else ""
    return record.command.removesuffix(added) + added  # a requeued job gives the same changes again


def require_same_settings(config: DictConfig, folder: RunFolder, any_trainer: bool) -> None:
    """A command that is given again may mean something else by now, if a YAML file has changed."""
    ours, stored = stored_form(config), folder.stored_config()
    for own in (ours, stored):
        own.update(threads=None, trainer=None if any_trainer else own["trainer"])
        for key in ("data", "ood"):
            (own.get(key) or {}).pop("root", None)
    if changed := [key for key in {*ours, *stored} if ours.get(key) != stored.get(key)]:
        raise UserError(
            f"{folder.path} holds a run of this command with other settings of {min(changed)}. "
            "Choose another run_dir, or continue that run with resume="
        )


def require_same_data(data: Data, inputs: dict[str, str], folder: RunFolder) -> None:
    record = folder.record()
    changed = [name for name in record.inputs if record.inputs[name] != inputs.get(name)]
    if not record.inputs and exists(folder.held_out):  # format 1 kept no hashes, but it kept the test rows
        kept = Stored(folder.held_out, record)
        changed = [name for name in kept.held_out if name not in data.held_out or not _same(kept, data, name)]
    if changed or not record.problem.matches(data.problem):
        raise UserError(
            f"the data are no longer those that {folder.path} was trained on (changed: "
            f"{', '.join(changed) or 'their size or spread'}). Restore them, or start a new run."
        )


def _same(one: Data, other: Data, name: str) -> bool:
    return one.split(name).digest() == other.split(name).digest()
