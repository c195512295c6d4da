"""The settings that the commands take from `conf`, so that the Python calls have no copies of their own."""

from typing import Any

import yaml

from spinbayes.shipped import CONF


def preset(name: str, section: str | None = None) -> dict[str, Any]:
    """The plain values of an option such as "net/periodic", or of one section of it."""
    content = yaml.safe_load((CONF / f"{name}.yaml").read_bytes())
    values = content.get(section, {}) if section else content
    return {key: value for key, value in values.items() if key != "_target_"}
