"""Lightning's trainer, set up so that a run can be stopped at any moment and resumed."""

import sys
from functools import partial
from typing import Any

from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf

from spinbayes.data.base import Data
from spinbayes.errors import UserError
from spinbayes.methods.base import Method, OnePass
from spinbayes.runs.assess import preview
from spinbayes.runs.board import Board
from spinbayes.runs.callbacks import AtomicCheckpoints, Every, Progress, SeedEachStep
from spinbayes.runs.console import pasteable
from spinbayes.runs.folder import RunFolder
from spinbayes.runs.weights import layer_posteriors


def build_trainer(config: DictConfig, method: Method, data: Data, folder: RunFolder, board: Board) -> Trainer:
    options: Any = OmegaConf.to_container(config.trainer)
    if options.get("accumulate_grad_batches", 1) != 1:
        raise UserError("trainer.accumulate_grad_batches is not supported. Raise data.batch_size instead.")
    if isinstance(method, OnePass):
        options |= {"max_epochs": 1, "max_steps": -1, "limit_val_batches": 0}
    elif options["max_epochs"]:
        # Steps survive a resume exactly, and Lightning's count of epochs may not.
        limits = [options["max_epochs"] * len(data.train_dataloader()), options["max_steps"]]
        options |= {"max_epochs": None, "max_steps": min(limit for limit in limits if limit > 0)}
    interval = options["val_check_interval"]
    callbacks = [
        SeedEachStep(config.seed),
        Progress(),
        Every(interval, partial(_save, folder)),
        Every(interval, partial(_show_progress, method, data, board)),
    ]
    try:
        trainer = Trainer(**options, logger=board, callbacks=callbacks, plugins=[AtomicCheckpoints()])
    except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"trainer: {error}") from error
    if trainer.world_size > 1 and isinstance(method, OnePass):
        raise UserError(f"method={config.choices.method} takes no gradient steps to share out. Use trainer.devices=1.")
    return trainer


def fit(trainer: Trainer, method: Method, data: Data, folder: RunFolder) -> None:
    """Trains on from the folder's checkpoint, if it has one, and leaves the method fitted and on its device."""
    saved = folder.load(folder.checkpoint) if folder.checkpoint.exists() else None
    if saved and (isinstance(method, OnePass) or saved["global_step"] >= trainer.max_steps):
        method.load_state_dict(saved["state_dict"])
    else:
        try:
            trainer.fit(method, datamodule=data, ckpt_path=folder.checkpoint if saved else None, weights_only=True)
        except SystemExit:  # how Lightning ends on Ctrl-C or SIGTERM, the latter with a status of success
            sys.exit(f"Stopped. Continue with resume={pasteable(folder.path)}")
        _save(folder, trainer)
    method.to(trainer.strategy.root_device)


def _save(folder: RunFolder, trainer: Trainer) -> None:
    trainer.save_checkpoint(folder.checkpoint, weights_only=False)


def _show_progress(method: Method, data: Data, board: Board, trainer: Trainer) -> None:
    if trainer.is_global_zero:
        board.log_layers(layer_posteriors(method, method.marginals()), trainer.global_step)
        board.log_results(preview(method, data), trainer.global_step)
