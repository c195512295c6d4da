"""The memory and cores that this process may use, which on a cluster are far less than the machine's."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from spinbayes.errors import UserError

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _cgroup_limits() -> Iterator[int]:
    """Of this process's cgroup and of each above it, since Slurm limits the job and runs the task in a child."""
    for line in MEMBERSHIP.read_bytes().decode(errors="replace").splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, file = (CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (CGROUPS, "memory.max")
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # a level may be hidden, or say "max"
                yield int((root / level / file).read_bytes())


def _ulimits() -> Iterator[int]:
    """What is left under `ulimit -v` and `-d`. They count address space, of which the libraries take gigabytes."""
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in [(psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)]:
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - taken, 0)


def usable_memory() -> int:
    return min([psutil.virtual_memory().total, *_cgroup_limits(), *_ulimits()])


@cache
def usable_cores() -> int:
    """Under the process's affinity and its cgroup's quota."""
    import joblib  # slow to import, and the closed form has no use for it

    return joblib.cpu_count()


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    if n_bytes > (spare := 0.8 * usable_memory()):
        raise UserError(
            f"{what} would need about {n_bytes / 2**30:,.1f} GB of memory, and this job can spare "
            f"{spare / 2**30:,.1f} GB. {remedy}"
        )
