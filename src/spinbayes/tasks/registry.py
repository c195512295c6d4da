"""The one place where a task's name is looked up."""

from spinbayes.data.base import Problem
from spinbayes.errors import UserError
from spinbayes.tasks.base import Task
from spinbayes.tasks.classes import Classes
from spinbayes.tasks.hamiltonians import FromEnergies, FromSnapshots
from spinbayes.tasks.order import Order
from spinbayes.tasks.phases import Phases
from spinbayes.tasks.regression import Regression
from spinbayes.tasks.scaling import report_scaling

TASKS: dict[str, type[Task]] = {
    "classes": Classes,
    "phases": Phases,
    "order": Order,
    "regression": Regression,
    "energies": FromEnergies,
    "snapshots": FromSnapshots,
}
# These need no network: from the data's options and a seed, straight to the results.
ANALYSES = {"scaling": report_scaling}


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise UserError(f"a data set's task must be one of {', '.join(TASKS)}, and is {name!r}")
    return TASKS[name]


def task_for(problem: Problem) -> Task:
    return task_named(problem.task)(problem)
