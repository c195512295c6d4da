"""One job of a command: where it writes, and how its faults reach the user."""

import sys
from collections.abc import Callable
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from spinbayes.errors import UserError
from spinbayes.runs.console import silence_libraries
from spinbayes.runs.process import tune_process
from spinbayes.runs.results import Results


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def output_folder(config: DictConfig) -> Path:
    hydra = HydraConfig.get()
    return Path(hydra.sweep.dir, str(hydra.sweep.subdir)) if in_sweep() else Path(str(config.run_dir)).expanduser()


def command_line(script: str) -> list[str]:
    """The command that repeats this job alone."""
    typed = [word for word in HydraConfig.get().overrides.task if not word.startswith("run_dir=")]
    return ["python", script, *typed]


def run_job(command: Callable[[DictConfig], Results], config: DictConfig) -> float | None:
    silence_libraries()
    tune_process()
    try:
        command(config)
    except (UserError, OSError, OmegaConfBaseException) as error:
        sys.exit(f"Error: {str(error).splitlines()[0]}")
    return None
