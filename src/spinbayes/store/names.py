"""A stored config names each part, as in `_option_: lenet5`, where a live one has the import path of a class."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from spinbayes.errors import UserError
from spinbayes.shipped import group_targets

Node = dict[str, Any]

# The only places where a part can stand, each with the group that its name comes from.
SLOTS = {
    "data": "data",
    "ood": "data",
    "net": "net",
    "prior": "prior",
    "likelihood": "likelihood",
    "guide": "guide",
    "method": "method",
    "method.start": "method/start",
    "method.member": "method",
    "method.member.start": "method/start",
    "study": "experiment",
}


def shipped_classes(slot: str) -> dict[str, str]:
    return group_targets(SLOTS[slot], "study" if slot == "study" else "")


def parts(config: Node) -> Iterator[tuple[str, Node]]:
    """Each slot that is filled, with its node."""
    for slot in SLOTS:
        node: Any = config
        for key in slot.split("."):
            node = node.get(key) if isinstance(node, dict) else None
        if isinstance(node, dict):
            yield slot, node


def to_names(config: Node, classes: Callable[[str], Mapping[str, str]] = shipped_classes) -> None:
    """Names, in place, each part that is one of a slot's `classes`. Any other keeps its `_target_`."""
    for slot, node in parts(config):
        names = [name for name, target in classes(slot).items() if target == node.get("_target_")]
        if names and "_args_" not in node:
            chosen = config["choices"].get(slot)
            values = {key: value for key, value in node.items() if not _is_directive(key)}
            node.clear()
            node.update(_option_=chosen if chosen in names else names[0], **values)


def to_classes(config: Node, trusted: Collection[str]) -> None:
    """Resolves the names, in place, against what ships. Nothing else may lead to code, unless it is `trusted`."""
    _check(config, trusted)
    for slot, node in parts(config):
        if "_option_" in node:
            name, classes = node.pop("_option_"), shipped_classes(slot)
            if str(name) not in classes:
                raise UserError(f"{slot}={name} is not an option of this release, which has {', '.join(classes)}")
            if directives := [key for key in node if _is_directive(key)]:
                raise UserError(f"{slot}.{directives[0]} is not an option of {slot}={name}")
            node.update({"_target_": classes[name]} | ({"_partial_": True} if slot == "method.member" else {}))
        elif "_target_" not in node and "." not in slot:
            raise UserError(f"{slot} names no option")


def _is_directive(key: object) -> bool:
    """Hydra's `_target_`, `_args_` and the like."""
    return str(key).startswith("_")


def _check(value: Any, trusted: Collection[str]) -> None:
    if isinstance(value, dict):
        if "_target_" in value and value["_target_"] not in list(trusted):
            raise UserError(
                f"it would run {value['_target_']}, which is not an option of spinbayes. "
                f"If you know that code, add trust=[{value['_target_']}]"
            )
        _check([*value, *value.values()], trusted)
    elif isinstance(value, list):
        for item in value:
            _check(item, trusted)
    elif isinstance(value, str) and "${" in value:
        raise UserError("it holds an interpolation, which a saved config never does")
    elif not isinstance(value, str | int | float | None):
        raise UserError(f"it holds a {type(value).__name__}, which a saved config never does")
