"""Defaults that depend on a value, which Hydra's defaults list cannot branch on."""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from spinbayes.runs.options import typed_overrides

GROUPS = ("data", "net", "prior", "method", "mc", "ood", "experiment")


def settle(config: DictConfig) -> DictConfig:
    """The config with the implied options filled in and every interpolation resolved. What the user named wins."""
    choices = HydraConfig.get().runtime.choices
    with open_dict(config):
        config.choices = {group: choices[group] for group in GROUPS if choices.get(group)}
    OmegaConf.resolve(config)
    lift_step_limit(config)
    return config


def lift_step_limit(config: DictConfig) -> None:
    """A number of epochs typed by the user is not to be cut short by the default number of steps."""
    typed = typed_overrides()
    if "trainer.max_epochs" in typed and "trainer.max_steps" not in typed:
        config.trainer.max_steps = -1
