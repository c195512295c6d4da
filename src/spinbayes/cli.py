"""The two commands. Heavy imports wait until a run starts, so that `--help` is quick."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from string import Template
from typing import Any

import hydra
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from spinbayes.errors import UserError
from spinbayes.runs.options import CONF
from spinbayes.storage import refuse_if_used


def _launch(config_name: str, job: Callable[[DictConfig], float | None]) -> None:
    if {"-h", "--help"} & set(sys.argv[1:]):
        print(_help(config_name))
        return
    hydra.main(str(CONF), config_name, version_base="1.3")(job)()


def _help(config_name: str) -> str:
    """Hydra's own help takes over a second, most of it to list Hydra's own groups."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"), _short_errors():
        config = hydra.compose(config_name, [word for word in sys.argv[1:] if "=" in word and word[0] != "-"], True)
    groups = sorted({file.parent for file in CONF.glob("*/**/*.yaml")})
    listed = [
        f"{g.relative_to(CONF).as_posix()}: {', '.join(sorted(f.stem for f in g.glob('*.yaml')))}" for g in groups
    ]
    text = Template(config.hydra.help.template)
    return text.substitute(APP_CONFIG_GROUPS="\n".join(listed) + "\n", CONFIG=_settings(config))


def _settings(config: DictConfig) -> str:
    return OmegaConf.to_yaml(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]))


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

        command = shlex.join(["python", f"{config.hydra.job.config_name}.py", *sys.argv[1:]])
        with _short_errors():
            summarise(self.folder, command, _settings(config))


@contextmanager
def _short_errors() -> Iterator[None]:
    """Hydra turns a callback's exception into a warning, and carries on."""
    try:
        yield
    except (UserError, OSError, HydraException) as error:
        sys.exit(f"Error: {error}")
