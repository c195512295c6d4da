"""The rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys

import pytest
from helpers import ROOT

from spinbayes.tasks.registry import TASKS

PACKAGE = ROOT / "src/spinbayes"
LAYERS = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text("utf-8").split("\n## ")[0], re.M)
SOURCES = {file.relative_to(PACKAGE): ast.parse(file.read_bytes()) for file in PACKAGE.rglob("*.py")}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".") for alias in node.names)


def depth(name):
    """The modules at the top of the package serve every layer."""
    return LAYERS.index(name) if name in LAYERS else -1


def test_each_package_imports_only_from_those_above_it():
    assert set(LAYERS) == {file.parts[0] for file in SOURCES if len(file.parts) > 1}
    for file, tree in SOURCES.items():
        for top, *rest in imported(tree):
            assert top != "spinbayes" or depth(rest[0]) <= depth(file.parts[0]), file
            assert top not in ("hydra", "omegaconf") or file.parts[0] == "cli", file


@pytest.mark.parametrize(
    ("packages", "banned"),
    [(["physics", "couplings", "reading", "transitions"], "torch"), (["nets", "bayes"], "spinbayes.kernels")],
)
def test_what_a_package_does_without(packages, banned):
    modules = [".".join(["spinbayes", *file.with_suffix("").parts]) for file in SOURCES if file.parts[0] in packages]
    program = f"import sys, spinbayes.api, {', '.join(modules)}; sys.exit({banned!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_nothing_asks_which_task_this_is():
    """Except the migrations, and the table as it chooses one."""
    for file, tree in SOURCES.items():
        for comparison in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
            words = {node.value for node in ast.walk(comparison) if isinstance(node, ast.Constant)}
            is_of_a_task = words & TASKS.keys() and "task" in ast.unparse(comparison.left)
            assert not is_of_a_task or file.stem.startswith(("format", "table")), (file, comparison.lineno)
