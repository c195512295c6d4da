"""The migration from format 3, whose runs on the user's files fitted every row and spin, with the labels as given.

Everything here is as it stood in that format's release, and must never follow the code.
"""

from spinbayes.data.base import Problem
from spinbayes.store.names import Node


def migrate_config(config: Node, problem: Problem) -> None:
    """In place. It leaves a config of format 4 as it is."""
    data = config["data"]
    if data.get("_option_") == "files" and "redundant" not in data:
        data["redundant"] = "keep"
        if problem.task == "phases":
            data["ordered_label"] = 0
