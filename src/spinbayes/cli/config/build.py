"""Objects from their configs, with faults reported under the option's name."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from types import NoneType
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from omegaconf import DictConfig, OmegaConf, open_dict
from pydantic import ValidationError

from spinbayes.bayes.likelihoods import Categorical, Gaussian, Likelihood, Pseudo
from spinbayes.bayes.model import BayesianModel
from spinbayes.data.base import COUPLING_TASKS, Data, Problem
from spinbayes.errors import UserError, one_line
from spinbayes.methods.base import Method
from spinbayes.store.names import SLOTS

SNAPSHOT_PRIOR_SCALE = 2.0  # for J/T; a bond stronger than this is hardly ever seen broken
_FROM_THE_COMMAND = {"input_shape", "n_classes", "local_fields", "particles", "evaluating", "several_sizes"}


@contextmanager
def options_of(key: str) -> Iterator[None]:
    """Turns a failed argument check into a message about the options under `key`."""
    try:
        yield
    except (ValidationError, InstantiationException) as error:
        cause = error if isinstance(error, ValidationError) else error.__cause__
        if not isinstance(cause, ValidationError):
            raise UserError(one_line(cause if isinstance(cause, UserError) else error)) from error
        fault = cause.errors()[0]
        name = ".".join(filter(None, [key, *map(str, fault["loc"][:1])]))
        if fault["type"].startswith("missing"):
            raise UserError(f"{name} is missing") from error
        raise UserError(f"{name}={fault['input']}: {fault['msg'].lower()}") from error


def build(config: DictConfig, key: str, **offered: Any) -> Any:
    """The object under `key`. Of the `offered` arguments it gets those that it takes."""
    with options_of(key):
        make = instantiate(config[key], _partial_=True, _convert_="all")
        taken = inspect.signature(make.func).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
            for name in make.keywords.keys() - taken.keys():
                raise UserError(f"{key}.{name} is not an option of {config[key]._target_.rpartition('.')[2]}")
        return make(**{name: value for name, value in offered.items() if name in taken})


def _likelihood(config: DictConfig, problem: Problem) -> Likelihood:
    with options_of("likelihood"):
        if problem.task == "energies":
            return Gaussian(noise_variance=config.likelihood.noise_variance)
        return Pseudo() if problem.task == "snapshots" else Categorical(normalisation=config.likelihood.normalisation)


def build_method(config: DictConfig, problem: Problem) -> Method:
    """The untrained method, with its model inside."""
    torch.manual_seed(config.seed)
    net = build(
        config,
        "net",
        input_shape=problem.input_shape,
        n_classes=problem.n_classes,
        local_fields=problem.task == "snapshots",
        **({"fields": problem.has_fields} if config.net.get("fields", False) is None else {}),
    )
    prior, likelihood = build(config, "prior"), _likelihood(config, problem)
    if prior.scale is None and problem.task in COUPLING_TASKS:
        # The fan-in rule would shrink real bonds to nothing. No bond of random states exceeds the energies' sd.
        prior.scale = problem.target_sd if problem.task == "energies" else SNAPSHOT_PRIOR_SCALE
    model = BayesianModel(net, prior, likelihood, problem.input_shape, problem.n_train, config.random_biases)
    method = build(config, "method", model=model, particles=config.mc.train)
    method.validation_draws = min(config.mc.validate, config.mc.predict)
    # Lightning would convert it only after restoring a checkpoint, and only while training.
    return method.double() if str(config.trainer.precision).startswith("64") else method


def record_defaults(config: DictConfig, data: Data, method: Method) -> None:
    """Writes into `config` each value that was left to the code, so that no later release can choose another."""
    resolved = {"data": data.resolved_options(), "method": method.resolved_options()}
    resolved |= {"prior": {"scale": method.model.prior.scale}, "net": {"fields": data.problem.has_fields}}
    with open_dict(config):
        config.derived = sorted(
            {*config.get("derived", ()), *(k for k in resolved["data"] if config.data.get(k) is None)}
        )
        for slot in SLOTS:
            if not (OmegaConf.is_dict(node := OmegaConf.select(config, slot)) and "_target_" in node):
                continue
            parameters = inspect.signature(get_object(node._target_)).parameters
            for name, parameter in parameters.items():
                if name in _FROM_THE_COMMAND or "_args_" in node:
                    continue
                if name not in node and type(parameter.default) in (bool, int, float, str, NoneType):
                    node[name] = parameter.default
                if name in resolved.get(slot, {}) and node.get(name, 0) in (None, "auto"):
                    node[name] = resolved[slot][name]
