"""The options that ship with the package, and those that the user named."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package; a checkout keeps them at its top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def targets_in(node: Any) -> list[Any]:
    """Every `_target_` in a plain config, outermost first."""
    if isinstance(node, dict):
        own = [node["_target_"]] if "_target_" in node else []
        return own + targets_in(list(node.values()))
    return [target for child in node for target in targets_in(child)] if isinstance(node, list) else []


@cache
def group_targets(group: str) -> dict[str, str]:
    """The class behind each option of a group."""
    files = sorted((CONF / group).glob("*.yaml"))
    return {file.stem: target for file in files for target in targets_in(yaml.safe_load(file.read_text()))[:1]}


def typed_overrides() -> dict[str, Any]:
    """This job's command-line overrides, by key."""
    overrides = OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))
    return {override.key_or_group: override.value() for override in overrides}
