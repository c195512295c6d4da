"""The migration from format 2, in which the task decided the likelihood and the guide.

Everything here is as it stood in that format's release, and must never follow the code.
"""

from spinbayes.data.base import Problem
from spinbayes.store.names import Node

# By task: the option, and the arguments that it took.
_LIKELIHOODS = {"energies": ("gaussian", ["noise_variance"]), "snapshots": ("pseudo", [])}
_CATEGORICAL = ("categorical", ["normalisation"])
_GUIDES = {"energies": "whitened"}


def migrate_config(config: Node, problem: Problem) -> None:
    """In place. It leaves a config of format 3 as it is, which a crash while upgrading a folder can leave behind."""
    if config["likelihood"].keys() & {"_option_", "_target_"}:
        return
    option, arguments = _LIKELIHOODS.get(problem.task, _CATEGORICAL)
    config["likelihood"] = {"_option_": option} | {name: config["likelihood"][name] for name in arguments}
    config["kernels"] = True
    if "_target_" in config["net"]:  # a user's own, whose frozen layers were made random like the rest
        config["random_frozen_layers"] = True
    if "svi" in (config["method"].get("_option_"), (config["method"].get("member") or {}).get("_option_")):
        config["guide"] = {"_option_": _GUIDES.get(problem.task, "mean_field")}
