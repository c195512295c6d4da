"""Refuses a combination of data, net, prior and method that makes no sense, and names those that do."""

from hydra.utils import get_class
from omegaconf import DictConfig

from spinbayes.bayes.priors import Prior
from spinbayes.data.base import COUPLING_TASKS, Task
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.nets.hamiltonian import LinearIsing
from spinbayes.shipped import group_targets


def _suits(method: type[Method], prior: type[Prior], task: Task) -> bool:
    return task in method.tasks and (issubclass(prior, method.priors) if method.priors else prior.has_density)


def check_combination(config: DictConfig, task: Task) -> None:
    choices = config.choices
    if (config.net._target_ == f"{LinearIsing.__module__}.LinearIsing") != (task in COUPLING_TASKS):
        nets = ["linear"] if task in COUPLING_TASKS else [net for net in group_targets("net") if net != "linear"]
        raise UserError(f"net={choices.net} cannot fit {task}. Use net={'|'.join(nets)}.")
    if _suits(get_class(config.method._target_), get_class(config.prior._target_), task):
        return
    priors = {name: get_class(target) for name, target in group_targets("prior").items()}
    valid = {
        method: [name for name, prior in priors.items() if _suits(get_class(target), prior, task)]
        for method, target in group_targets("method").items()
    }
    listed = "; ".join(f"method={method} with prior={'|'.join(own)}" for method, own in valid.items() if own)
    raise UserError(f"method={choices.method} with prior={choices.prior} cannot fit {task}. These can: {listed}.")
