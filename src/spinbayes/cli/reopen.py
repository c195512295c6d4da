"""A stored run, made ready for use on this machine."""

import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from hydra.utils import get_object
from omegaconf import DictConfig, OmegaConf

from spinbayes.cli.config.build import build, build_method
from spinbayes.cli.config.checks import check_settings
from spinbayes.cli.output.console import pasteable
from spinbayes.data.base import Data
from spinbayes.data.encoding import Encoding, Spins
from spinbayes.errors import UserError
from spinbayes.methods.base import Method, OnePass
from spinbayes.storage import exists
from spinbayes.store.folder import Record, RunFolder
from spinbayes.store.names import shipped_classes
from spinbayes.store.plain import blaming
from spinbayes.tasks.registry import task_for

# Lightning's options that take a path, a service or an object. A stored run has no say in them.
_NOT_FROM_A_FOLDER = ("default_root_dir", "model_registry", "logger", "callbacks", "plugins")


def load_run(folder: str | Path, trust: Sequence[str] = ()) -> Method:
    """The fitted method of a run folder, on the CPU. Its `predict` preprocesses raw inputs as the run did.

    Args:
        folder: as `train.py` wrote it.
        trust: the import paths of classes from outside spinbayes that it may use.

    >>> load_run(run_folder).predict(np.ones((3, 4, 4))).mean.shape  # three snapshots of 4 × 4 spins
    torch.Size([3, 2])
    """
    run = RunFolder.open(str(folder))
    with torch.random.fork_rng(devices=[]):  # building the model seeds torch
        config = reopen_config(run, trust)
        method, caveats = load_method(run, config)
        with blaming(run.path, "cannot be rebuilt"):
            method.encoding = _encoding(run.record(), config, method)
    for caveat in caveats:
        warnings.warn(caveat, stacklevel=2)
    return method


def _encoding(record: Record, config: DictConfig, method: Method) -> Encoding:
    """The record has none for simulated spins, in formats 1 and 2, or for a user's own data set that sets none."""
    if isinstance(record.encoding, Spins):
        return record.encoding.model_copy(update={"any_size": method.model.network.any_size})
    if record.encoding or config.data._target_ not in shipped_classes("data").values():
        return record.encoding or method.encoding
    if task_for(record.problem).takes_spins:
        return Spins(shape=method.model.input_shape, any_size=method.model.network.any_size)
    return build(config, "data").encoding or method.encoding


def reopen_config(run: RunFolder, trust: Collection[str] | str) -> DictConfig:
    """The run's config, with no path left in it that would be written to."""
    if not run.record().has_model:
        raise UserError(
            f"{run.path} holds a fit with no network, so there is nothing to load. Its results are in report.html."
        )
    plain = run.config([trust] if isinstance(trust, str) else list(trust))
    with blaming(run.path / "config.yaml"):
        config = OmegaConf.create(plain)
        OmegaConf.set_struct(config, True)
        config.trainer = {key: value for key, value in config.trainer.items() if key not in _NOT_FROM_A_FOLDER}
        check_settings(config)
        for node in filter(None, [config.data, config.get("ood")]):
            kind = get_object(node._target_)
            if node.get("root") and isinstance(kind, type) and issubclass(kind, Data):
                root = Path(node.root).expanduser()
                node.root = node.root if root.is_dir() and kind.only_reads(root, dict(node)) else None
    return config


def load_method(run: RunFolder, config: DictConfig) -> tuple[Method, list[str]]:
    """Also gives a warning, if the training is not finished."""
    resume = f"Continue it with resume={pasteable(run.path)}"
    if run.record().is_evaluation:
        raise UserError(f"{run.path} holds an evaluation, and no model. Name the run that was trained.")
    if not exists(run.checkpoint):
        raise UserError(f"{run.checkpoint} is missing; the run may have stopped before it was written. {resume}")
    saved = run.read_checkpoint()
    if saved.get("progress") is not None:
        raise UserError(f"{run.path} is unfinished: its chains have not all their draws yet. {resume}")
    with blaming(run.path, "cannot be rebuilt"):
        method = build_method(config, run.record().problem)
    load_weights(method, saved, run)
    return method.eval(), unfinished(method, saved["global_step"], config, run)


def load_weights(method: Method, saved: dict[str, Any], run: RunFolder) -> None:
    with blaming(run.checkpoint, f"does not fit the model in {run.path / 'config.yaml'}"):
        method.load_state_dict(saved["state_dict"])
    # What fits only in its shapes should fail here, and not half-way through a report.
    with blaming(run.checkpoint), torch.random.fork_rng(devices=[]):
        weights = next(iter(method.sample_weights(1)))
        if weights.shape != method.model.prior_scale.shape or not weights.isfinite().all():
            raise ValueError("its weights are not finite numbers, one for each of the network's")


def unfinished(method: Method, steps_done: int, config: DictConfig, run: RunFolder) -> list[str]:
    if isinstance(method, OnePass) or steps_done >= config.trainer.max_steps:
        return []
    return [
        f"This run is unfinished: it has done {steps_done:,} of its {config.trainer.max_steps:,} steps. "
        f"Continue it with resume={pasteable(run.path)}"
    ]
