"""One job of a command: where it writes, and how its faults reach the user."""

import gc
import math
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from spinbayes.cli import slurm
from spinbayes.cli.config.overrides import typed_overrides
from spinbayes.cli.output.console import print_results
from spinbayes.cli.output.sweep import record_job
from spinbayes.cli.training.process import tune_process
from spinbayes.errors import UserError, one_line
from spinbayes.methods.fitting import silence_lightning
from spinbayes.signals import raising_stopped
from spinbayes.store.folder import RunFolder
from spinbayes.tasks.results import Results

# A command returns nothing in the processes that only help with training.
Command = Callable[[DictConfig], tuple[Results, RunFolder] | None]


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def output_folder(config: DictConfig) -> Path:
    return Path(HydraConfig.get().runtime.output_dir) if in_sweep() else Path(str(config.run_dir)).expanduser()


def command_line(script: str) -> list[str]:
    """The command that repeats this job alone."""
    hydra = HydraConfig.get()
    extra = [
        f"--config-dir={source.path}" for source in hydra.runtime.config_sources if source.provider == "command-line"
    ]
    alone = ["hydra.mode=RUN"] if in_sweep() and hydra.sweeper.get("params") else []
    typed = [word for word in hydra.overrides.task if not word.startswith("run_dir=")]
    return ["python", script, *extra, *typed, *alone]


def run_job(command: Command, config: DictConfig) -> float | None:
    """In a sweep a failure is recorded and the rest go on, and the validation NLL is returned for a search."""
    silence_lightning()
    tune_process()
    if in_sweep():
        if "SUBMITIT_EXECUTOR" in os.environ and slurm.task():  # submitit runs the job in each task that it was given
            return None
        with raising_stopped():  # a launcher's worker is a process of its own
            return _run_in_sweep(command, config)
    try:
        outcome = command(config)
    except Exception as error:
        if message := _for_the_user(error):
            sys.exit(f"Error: {message}")
        raise
    if outcome:
        print_results(outcome[0], outcome[1].path)
    return None


def _run_in_sweep(command: Command, config: DictConfig) -> float:
    folder, overrides, start = output_folder(config), typed_overrides(), time.perf_counter()
    results, failure = Results(), None
    try:
        outcome = command(config)
        assert outcome
        results = outcome[0]
    except Exception as error:
        failure = _for_the_user(error) or one_line(error)
        if not _for_the_user(error):
            traceback.print_exc()
    record_job(folder, overrides, time.perf_counter() - start, results, failure)
    print(f"Job {HydraConfig.get().job.num} {'failed' if failure else 'done'}: {' '.join(command_line('')[2:])}")
    for warning in results.warnings:
        print(f"  Warning: {warning}")
    gc.collect()  # a trainer and its module refer to each other, and hold the data
    return results.metrics.get("val/nll", math.inf)


def _for_the_user(error: Exception) -> str | None:
    """None for a fault in the code, which needs its traceback."""
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):  # as torch words it
        return "this job ran out of memory. Lower the size of the data or of data.batch_size, or ask for more memory."
    return one_line(error) if isinstance(error, UserError | OSError | OmegaConfBaseException) else None
