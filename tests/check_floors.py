"""For `make test-floors`: fails if another package has lifted one above its floor, which would leave that untested."""

import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version

lifted = [
    f"{needed.name} is at {version(needed.name)}, above its floor of {limit.version}"
    for needed in map(Requirement, requires("spinbayes"))
    for limit in needed.specifier
    if limit.operator == ">=" and Version(Version(version(needed.name)).public) > Version(limit.version)
]
sys.exit("\n".join(lifted) or None)
