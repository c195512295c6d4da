"""Fills in the parts that a task brings, and refuses a combination whose needs are not met, naming those that are."""

import inspect
from functools import cache
from typing import Any

from hydra.utils import get_object
from omegaconf import DictConfig, OmegaConf, open_dict

from spinbayes.capabilities import unmet
from spinbayes.errors import UserError, one_line
from spinbayes.shipped import group_targets
from spinbayes.tasks.base import Task
from spinbayes.tasks.registry import task_named

_FOR_ANY_LIKELIHOOD = ("normalisation", "noise_variance")  # train.yaml lists them before the likelihood is known
_SLOTS = ("net", "likelihood", "prior", "guide", "method", "method.member")

Parts = dict[str, Any]  # classes, by the key that chooses them


def _path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _takes(kind: Any, name: str) -> bool:
    return name in inspect.signature(kind).parameters


def _parts(config: DictConfig) -> Parts:
    targets = {slot: OmegaConf.select(config, f"{slot}._target_") for slot in _SLOTS}
    try:
        return {slot: get_object(target) for slot, target in targets.items() if target}
    except ImportError as error:
        raise UserError(one_line(error)) from error


def _takes_guide(parts: Parts) -> bool:
    return _takes(parts.get("method.member", parts["method"]), "guide")


def add_parts_of_task(config: DictConfig, task_name: str) -> None:
    """The task's own likelihood and guide, unless the config names others."""
    task = task_named(task_name)
    with open_dict(config):
        config.likelihood.setdefault("_target_", _path(task.likelihood))
        parts = _parts(config)
        for key in _FOR_ANY_LIKELIHOOD:
            if not _takes(parts["likelihood"], key):
                config.likelihood.pop(key, None)
        if _takes_guide(parts) and "guide" not in parts:
            config.guide = {"_target_": _path(task.guide), **(config.get("guide") or {})}


def check_combination(config: DictConfig, task_name: str) -> None:
    task, parts = task_named(task_name), _parts(config)
    if not (faults := _faults(parts, task)):
        return
    chosen = {key: config.choices.get(key) or _option(key, kind) for key, kind in parts.items()}
    if "guide" in parts and not _takes_guide(parts):
        raise UserError(f"method={chosen['method']} trains no guide. Leave guide={chosen['guide']} out.")
    # The first part that no method and prior can make up for is the one to change.
    settled: Parts = {"likelihood": task.likelihood, "guide": task.guide}
    for key in filter(parts.get, ("net", "likelihood", "guide")):
        if not _pairings(settled | {key: parts[key]}, task, key == "guide"):
            options = _shipped(key).items()
            fitting = [name for name, kind in options if _pairings(settled | {key: kind}, task, key == "guide")]
            if fitting:
                raise UserError(f"{key}={chosen[key]} cannot fit {task_name}. Use {key}={'|'.join(fitting)}.")
        else:
            settled[key] = parts[key]
    listed = "; ".join(f"method={name} with prior={'|'.join(own)}" for name, own in _pairings(settled, task).items())
    raise UserError(
        f"method={chosen['method']} with prior={chosen['prior']} cannot fit {task_name}: {faults[0]}. "
        f"These can: {listed}."
    )


def _faults(parts: Parts, task: type[Task]) -> list[str]:
    named = {kind: f"{key.replace('.', '/')}={_option(key, kind)}" for key, kind in parts.items()} | {task: "the task"}
    return [f"{named[kind]} needs {need.value}" for kind, need in unmet(named, named)]


@cache
def _shipped(key: str) -> dict[str, Any]:
    return {name: get_object(target) for name, target in group_targets(key.partition(".")[0]).items()}


def _option(key: str, kind: Any) -> str:
    return next((name for name, own in _shipped(key).items() if own is kind), kind.__name__)


def _pairings(others: Parts, task: type[Task], must_take_guide: bool = False) -> dict[str, list[str]]:
    """Each shipped method that goes with the `others`, with the priors that it then takes."""

    def fits(method: Any, prior: Any) -> bool:
        parts = others | {"prior": prior, "method": method}
        if _takes(method, "member"):
            parts["method.member"] = inspect.signature(method).parameters["member"].default
        if not _takes_guide(parts):
            del parts["guide"]
        return not _faults(parts, task) and ("guide" in parts or not must_take_guide)

    priors = _shipped("prior").items()
    found = {name: [own for own, prior in priors if fits(kind, prior)] for name, kind in _shipped("method").items()}
    return {name: own for name, own in found.items() if own}
