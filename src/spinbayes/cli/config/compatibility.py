"""Fills in the parts that a task brings, and refuses a combination whose needs are not met, naming those that are."""

import inspect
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
        raise UserError(
            f"method={chosen['method']} trains no guide. Leave guide={chosen['guide']} out, or use method=svi."
        )
    for key in ("net", "likelihood", "guide"):
        fitting = [name for name, kind in _shipped(key).items() if not _faults(parts | {key: kind}, task)]
        if fitting and key in parts:
            raise UserError(
                f"{key}={chosen[key]} cannot fit {task_name} with method={chosen['method']}: {faults[0]}. "
                f"Use {key}={'|'.join(fitting)}."
            )
    raise UserError(
        f"method={chosen['method']} with prior={chosen['prior']} cannot fit {task_name}: {faults[0]}. "
        f"These can: {_alternatives(parts, task)}."
    )


def _faults(parts: Parts, task: type[Task]) -> list[str]:
    named = {kind: f"{key.replace('.', '/')}={_option(key, kind)}" for key, kind in parts.items()} | {task: "the task"}
    return [f"{named[kind]} needs {need.value}" for kind, need in unmet(named, named)]


def _shipped(key: str) -> dict[str, Any]:
    return {name: get_object(target) for name, target in group_targets(key.partition(".")[0]).items()}


def _option(key: str, kind: Any) -> str:
    return next((name for name, own in _shipped(key).items() if own is kind), kind.__name__)


def _alternatives(parts: Parts, task: type[Task]) -> str:
    """Each method with the priors that suit it, under the task's own likelihood and guide."""
    nets = [parts["net"], *_shipped("net").values()]

    def fits(net: Any, method: Any, prior: Any) -> bool:
        others = {"net": net, "likelihood": task.likelihood, "prior": prior, "method": method}
        if _takes(method, "member"):
            others["method.member"] = inspect.signature(method).parameters["member"].default
        return not _faults(others | ({"guide": task.guide} if _takes_guide(others) else {}), task)

    for net in nets:
        priors = {
            name: [own for own, prior in _shipped("prior").items() if fits(net, method, prior)]
            for name, method in _shipped("method").items()
        }
        if listed := "; ".join(f"method={name} with prior={'|'.join(own)}" for name, own in priors.items() if own):
            return listed + ("" if net is parts["net"] else f"; all with net={_option('net', net)}")
    return "none"
