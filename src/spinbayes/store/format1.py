"""The migration from format 1, whose configs named classes by import path and left some values to the code.

Everything here is as it stood in that format's release, and must never follow the code.
"""

import math
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from spinbayes.data.base import Problem
from spinbayes.store.names import SLOTS, Node, parts, to_names

_TEMPERATURE_STEP = {"square": 0.25, "triangular": 0.4, "honeycomb": 0.165}


@cache
def _options() -> dict[str, Node]:
    """By group and name: the class, and its default arguments. Also the defaults of the trainer."""
    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())


def migrate_record(record: Node, folder: Path) -> Node:
    return record | {"inputs": {}, "job": None, "finished": (folder / "report.html").exists()}


def migrate_config(config: Node, problem: Problem) -> None:
    """In place. A config of a later format, which a crash while upgrading a folder can leave, stays as it is."""
    to_names(config, lambda slot: {name: own["_target_"] for name, own in _options().get(SLOTS[slot], {}).items()})
    for slot, node in parts(config):
        defaults = _options().get(SLOTS[slot], {}).get(node.get("_option_", ""), {})
        node.update({key: value for key, value in defaults.items() if key not in node and key != "_target_"})
    data, net, prior, method, trainer = (config[key] for key in ("data", "net", "prior", "method", "trainer"))
    config.setdefault("derived", _fill(data, _data_values(data)))
    if net.get("_option_") == "linear":
        _fill(net, {"fields": problem.has_fields})
        _fill(prior, {"scale": problem.target_sd if problem.task == "energies" else 2.0})
    if method.get("_option_") == "laplace":
        _fill(method, {"tune_scale": prior.get("scale") is None})
    _migrate_trainer(trainer)
    if trainer.get("max_epochs") and data.get("batch_size"):
        steps = trainer["max_epochs"] * math.ceil(problem.n_train / data["batch_size"])
        trainer["max_steps"] = min(steps, trainer["max_steps"]) if trainer["max_steps"] > 0 else steps


def _migrate_trainer(trainer: Node) -> None:
    """It could lack a key, and have strategies and precisions that are now refused."""
    trainer.update({key: value for key, value in _options()["trainer"].items() if key not in trainer})
    if not str(trainer["strategy"]).startswith("ddp_find_unused") and trainer["strategy"] != "ddp":
        trainer["strategy"] = "auto"
    if trainer["precision"] in ("16-true", "bf16-true"):
        trainer["precision"] = trainer["precision"].replace("true", "mixed")


def _data_values(data: Node) -> Node:
    if data.get("_option_") == "files":
        return {"batch_size": 128 if data["task"] == "phases" else 4_096}
    if data.get("_option_") == "ising2d":
        grid = [round(k * _TEMPERATURE_STEP[data["lattice"]] * data["coupling"], 10) for k in range(1, 16)]
        return {"temperatures": grid, "ordered_below": grid[7], "disordered_above": grid[9]}
    return {}


def _fill(node: Node, values: dict[str, Any]) -> list[str]:
    """Sets those keys that are null, and lists them."""
    unset = {key: value for key, value in values.items() if key in node and node[key] is None}
    node.update(unset)
    return list(unset)
