"""`train.py`: fit a method, then report on it."""

import time
from functools import partial

import torch
from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf

from spinbayes.data.base import Data
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.runs.assess import assess, foreign_inputs, preview
from spinbayes.runs.board import Board
from spinbayes.runs.build import build, build_method
from spinbayes.runs.callbacks import AtomicCheckpoints, Every, Progress, SeedEachStep
from spinbayes.runs.checks import check_settings
from spinbayes.runs.console import print_results
from spinbayes.runs.folder import RunFolder, refuse_if_used
from spinbayes.runs.job import command_line, output_folder
from spinbayes.runs.results import Results
from spinbayes.runs.settle import settle
from spinbayes.runs.weights import layer_posteriors


def train_command(config: DictConfig) -> Results:
    config = settle(config)
    folder = RunFolder(output_folder(config))
    check_settings(config)
    refuse_if_used(folder.path)
    if config.threads:
        torch.set_num_threads(config.threads)

    data: Data = build(config, "data")
    method = build_method(config, data.problem)
    foreign = foreign_inputs(build(config, "ood") if config.get("ood") else None, data.problem.input_shape)
    for name in ("val", *data.held_out):
        data.split(name)  # a fault in the test data should not wait for the end of training
    board = Board(folder.path)
    trainer = build_trainer(config, method, data, folder, board)

    folder.claim()
    folder.describe(config, data.problem, command_line("train.py"))
    board.log_config(config)
    start = time.perf_counter()
    trainer.fit(method, datamodule=data)
    trainer.save_checkpoint(folder.checkpoint, weights_only=False)
    seconds = time.perf_counter() - start

    method.to(trainer.strategy.root_device)  # Lightning leaves it on the CPU
    torch.manual_seed(config.seed)
    results = assess(method, data, config.mc.predict, foreign)
    results.metrics |= method.diagnostics(data.split("train"))
    results.write(folder.path)
    board.log_layers(layer_posteriors(method, method.marginals()), trainer.global_step)
    board.log_results(results, trainer.global_step)
    board.finalize("success")
    print_results(results, folder.path)
    return results


def build_trainer(config: DictConfig, method: Method, data: Data, folder: RunFolder, board: Board) -> Trainer:
    interval = config.trainer.val_check_interval
    callbacks = [
        SeedEachStep(config.seed),
        Progress(),
        Every(interval, lambda trainer: trainer.save_checkpoint(folder.checkpoint, weights_only=False)),
        Every(interval, partial(_show_progress, method, data, board)),
    ]
    options = OmegaConf.to_container(config.trainer)
    assert isinstance(options, dict)
    try:
        return Trainer(**options, logger=board, callbacks=callbacks, plugins=[AtomicCheckpoints()])  # type: ignore[misc]
    except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"trainer: {error}") from error


def _show_progress(method: Method, data: Data, board: Board, trainer: Trainer) -> None:
    if trainer.is_global_zero:
        board.log_layers(layer_posteriors(method, method.marginals()), trainer.global_step)
        board.log_results(preview(method, data), trainer.global_step)
