"""`train.py`: fit a method, then report on it."""

import shlex
import time

import torch
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import DictConfig, OmegaConf

from spinbayes.data.base import COUPLING_TASKS, Data
from spinbayes.data.files import Files
from spinbayes.data.stored import snapshot
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.runs.assess import assess, foreign_inputs
from spinbayes.runs.board import Board
from spinbayes.runs.build import build, build_method
from spinbayes.runs.checks import check_settings
from spinbayes.runs.compatibility import check_combination
from spinbayes.runs.fit import build_trainer, fit
from spinbayes.runs.folder import RunFolder, save_tensors
from spinbayes.runs.job import command_line, in_sweep, output_folder
from spinbayes.runs.options import typed_overrides
from spinbayes.runs.results import Results
from spinbayes.runs.settle import lift_step_limit, settle
from spinbayes.runs.weights import layer_posteriors
from spinbayes.storage import refuse_if_used, remove_partial_files


def train_command(config: DictConfig) -> tuple[Results, RunFolder] | None:
    resuming = config.resume is not None
    is_main = getattr(rank_zero_only, "rank", 0) == 0  # DDP starts this command again in each other process
    folder, config = _reopen(config) if resuming else (RunFolder(output_folder(config)), settle(config))
    check_settings(config)
    if is_main and not resuming:
        refuse_if_used(folder.path)
    threads = folder.record()["threads"] if resuming else config.threads
    if threads:
        torch.set_num_threads(threads)

    study = build(config, "study") if config.get("study") else None
    data: Data = build(config, "data", several_sizes=study is not None)
    check_combination(config, data.task)
    method = build_method(config, data.problem)
    if study:
        study.check(method, data)
    foreign = foreign_inputs(build(config, "ood") if config.get("ood") else None, data.problem)
    data.val_dataloader()
    for name in data.held_out:
        data.split(name)  # a fault in the test data should not wait for the end of training
    board = Board(folder.path)
    trainer = build_trainer(config, method, data, folder, board)
    if in_sweep() and trainer.world_size > 1:
        raise UserError("DDP cannot run inside a multirun. Give each job one device, with hydra/launcher=joblib.")
    if resuming and data.problem != folder.problem():
        raise UserError(f"the data are no longer those that {folder.path} was trained on")
    if is_main:
        _prepare_folder(folder, config, data, resuming)
        board.log_config(config)

    start = time.perf_counter()
    fit(trainer, method, data, folder)
    seconds = time.perf_counter() - start
    if not trainer.is_global_zero:
        return None

    torch.manual_seed(config.seed)
    results = assess(method, data, config.mc.predict, foreign)
    results.seconds["fit"] = seconds
    results.metrics |= _training_metrics(method, data)
    board.log_layers(layer_posteriors(method, method.marginals()), trainer.global_step)
    try:
        if study:
            study.report(results, method, data)
    finally:  # the classifier's results stand even if the study fails
        folder.publish(results, config)
        board.log_results(results, trainer.global_step)
        board.finalize("success")
    return results, folder


def _reopen(asked: DictConfig) -> tuple[RunFolder, DictConfig]:
    """A run to continue, with its own config. Only how long it trains, and where, may change."""
    folder = RunFolder.open(asked.resume)
    config = folder.config(list(asked.trust))
    for key in typed_overrides().keys() - {"resume", "trust"}:
        if not key.startswith("trainer."):
            raise UserError(f"resume continues a run as it was set up, so {key} cannot change; only trainer.* can")
        OmegaConf.update(config, key, OmegaConf.select(asked, key), force_add=True)
    lift_step_limit(config)
    if not folder.record()["command"].startswith("python train.py"):
        raise UserError(f"{folder.path} holds an evaluation, which cannot be resumed")
    return folder, config


def _prepare_folder(folder: RunFolder, config: DictConfig, data: Data, resuming: bool) -> None:
    command = command_line("train.py")
    if resuming:
        remove_partial_files(folder.path)
        changes = [word for word in command if word.lstrip("+").startswith("trainer.")]
        command = shlex.split(folder.record()["command"]) + changes
    else:
        folder.claim()
    if isinstance(data, Files):
        save_tensors(folder.held_out, snapshot(data))
    folder.describe(config, data.problem, command)


def _training_metrics(method: Method, data: Data) -> dict[str, float]:
    metrics = method.diagnostics(data.split("train"))
    if data.task not in COUPLING_TASKS:
        validation = data.split("val")
        assert validation.targets is not None
        metrics |= method.validation_scores(validation.inputs, validation.targets)
    return metrics
