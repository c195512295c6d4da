"""Work that the tests' many tiny runs would repeat with the same inputs. Runs in a fresh process take no shortcut."""

import inspect
import sys
from functools import wraps

import joblib
from hydra._internal.hydra import Hydra
from matplotlib.figure import Figure

from spinbayes.tasks import registry, results  # noqa: F401  # the first imports every task


def once_for_each_input(draw):
    seen = set()

    @wraps(draw)
    def build(*arguments, **options):
        if (key := joblib.hash((arguments, options))) not in seen:
            draw(*arguments, **options)
            seen.add(key)

    return build


# Each place where a report calls for a figure.
FIGURES = [
    (module, name, once_for_each_input(draw))
    for path, module in list(sys.modules.items())
    if path.startswith(("spinbayes.tasks.", "spinbayes.methods."))
    for name, draw in inspect.getmembers(module, inspect.isfunction)
    if draw.__module__.startswith("spinbayes.figures.") and inspect.signature(draw).return_annotation is Figure
]


def get_mode(hydra, config_name, overrides, compose=Hydra.get_mode):
    """Hydra composes a whole config to learn whether it is a sweep, which only these options can make it."""
    if any(part in word for word in sys.argv[1:] for part in ("experiment", "hydra", "--config")):
        return compose(hydra, config_name, overrides)
    return None


REPLACEMENTS = [
    *FIGURES,
    (results, "to_png", lambda figure: b""),
    (Hydra, "get_mode", get_mode),
]
