"""The two commands. Heavy imports wait until a run starts, so that `--help` is quick."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from spinbayes.errors import UserError
from spinbayes.runs.options import CONF
from spinbayes.storage import refuse_if_used


def _launch(config_name: str, job: Callable[[DictConfig], float | None]) -> None:
    hydra.main(str(CONF), config_name, version_base="1.3")(job)()


def _train(config: DictConfig) -> float | None:
    from spinbayes.runs.job import run_job
    from spinbayes.runs.train import train_command

    return run_job(train_command, config)


def _evaluate(config: DictConfig) -> float | None:
    from spinbayes.runs.evaluate import evaluate_command
    from spinbayes.runs.job import run_job

    return run_job(evaluate_command, config)


def train() -> None:
    _launch("train", _train)


def evaluate() -> None:
    # `data.n_test=100` changes the run's own data, which Hydra has not seen yet. It is checked when it is merged.
    sys.argv[1:] = [f"++{word}" if word.startswith("data.") else word for word in sys.argv[1:]]
    _launch("evaluate", _evaluate)


class SweepHooks(Callback):
    """Hydra calls these before and after a multirun, in the process that launches it."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        self.folder = Path(config.hydra.sweep.dir)
        with _short_errors():
            refuse_if_used(self.folder)

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        from spinbayes.runs.sweep import summarise

        settings = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        command = shlex.join(["python", f"{config.hydra.job.config_name}.py", *sys.argv[1:]])
        with _short_errors():
            summarise(self.folder, command, OmegaConf.to_yaml(settings))


@contextmanager
def _short_errors() -> Iterator[None]:
    """Hydra turns a callback's exception into a warning, and carries on."""
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
