"""Defaults that depend on a value, which Hydra's defaults list cannot branch on."""

from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict

from spinbayes.errors import UserError
from spinbayes.runs.options import typed_overrides

GROUPS = ("data", "net", "prior", "method", "mc", "ood", "experiment")
DEFAULT_DROPOUT = 0.2


def settle(config: DictConfig) -> DictConfig:
    """The config with the implied options filled in and every interpolation resolved. What the user named wins."""
    typed, job = typed_overrides(), HydraConfig.get()
    choices = job.runtime.choices
    implied = {key: value for key, value in _implied(config, choices).items() if key not in typed}
    if implied:
        overrides = [f"{key}={value}" for key, value in implied.items()] + list(job.overrides.task)
        try:
            config = hydra.compose(job.job.config_name, overrides, return_hydra_config=True)
        except HydraException as error:
            raise UserError(
                f"{str(error).splitlines()[0]}, since this data implies {' '.join(overrides[: len(implied)])}"
            ) from error
        choices = config.hydra.runtime.choices
    with open_dict(config):
        config.choices = {group: choices[group] for group in GROUPS if choices.get(group)}
        for key in ("hydra", "run_dir", "resume", "trust"):
            config.pop(key, None)
        OmegaConf.resolve(config)
        del config["suggested"]
    lift_step_limit(config)
    return config


def _implied(config: DictConfig, choices: Any) -> dict[str, object]:
    implied: dict[str, object] = {}
    if "task" in config.data:
        implied["data.task"] = task = config.data.task or _infer_task(config)
        if task in ("energies", "snapshots"):
            implied["net"] = "linear"
        if task == "phases" and choices["net"] == "lenet5" and "net" not in typed_overrides():
            # A LeNet needs many thousands of states before the data outweigh its prior.
            implied["net"] = "periodic"
        if task == "snapshots":
            implied["method"] = "sandwich"
    if choices["method"] == "dropout" and config.net.get("dropout") == 0:
        implied["net.dropout"] = DEFAULT_DROPOUT
    return implied


def _infer_task(config: DictConfig) -> str:
    data = config.data
    if OmegaConf.is_missing(data, "path"):
        raise UserError("data=files needs data.path: a file, a folder or a glob")
    if any(data[key] is not None for key in ("labels", "ordered_below", "disordered_above")):
        return "phases"
    if data.energies is not None and data.temperatures is None:
        return "energies"
    raise UserError(
        "say what these files are for: data.task=phases (with data.labels, or data.ordered_below and "
        "data.disordered_above), data.task=energies (with data.energies) or data.task=snapshots"
    )


def lift_step_limit(config: DictConfig) -> None:
    """A number of epochs typed by the user is not to be cut short by the default number of steps."""
    typed = typed_overrides()
    if "trainer.max_epochs" in typed and "trainer.max_steps" not in typed:
        config.trainer.max_steps = -1
