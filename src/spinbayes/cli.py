"""The two commands. Heavy imports wait until a run starts, so that `--help` is quick."""

import sys
from collections.abc import Callable

import hydra
from omegaconf import DictConfig

from spinbayes.runs.options import CONF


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
