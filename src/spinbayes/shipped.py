"""The options that ship with the package."""

from functools import cache
from pathlib import Path

import yaml

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the configs inside the package; a checkout keeps them at its top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def options_by_group() -> dict[str, list[str]]:
    """The groups that users choose from."""
    groups = sorted({file.parent for file in CONF.glob("*/**/*.yaml")} - {CONF / "implied"})
    return {group.relative_to(CONF).as_posix(): sorted(file.stem for file in group.glob("*.yaml")) for group in groups}


@cache
def group_targets(group: str, key: str = "") -> dict[str, str]:
    """The class behind each option of a group. A file that sets other values too has it under `key`, or the group."""
    files = {file.stem: yaml.safe_load(file.read_bytes()) for file in sorted((CONF / group).glob("*.yaml"))}
    nodes = {name: content.get(key or group, content) for name, content in files.items()}
    return {name: node["_target_"] for name, node in nodes.items() if "_target_" in node}
