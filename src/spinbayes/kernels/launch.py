"""How a numba routine is run on tensors."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from spinbayes.compiling import max_threads


def require_fit(inputs: Tensor, kernel: Tensor, shape: tuple[int, ...]) -> None:
    """A routine checks no index, so its caller checks the shapes."""
    if kernel.shape != shape:
        raise ValueError(f"a kernel of shape {tuple(kernel.shape)} does not fit inputs of shape {tuple(inputs.shape)}")


@numba.extending.register_jitable
def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


@numba.njit
def share(count: int, job: int, n_jobs: int) -> tuple[Any, Any]:
    """Where a job's even share of `count` things starts and stops."""
    return count * np.int64(job) // n_jobs, count * (np.int64(job) + 1) // n_jobs


@lru_cache(maxsize=1)
def _use_threads(threads: int, caller: int) -> None:
    """numba keeps a count for each calling thread."""
    numba.set_num_threads(min(threads, max_threads()))
    if torch.get_num_threads() != threads:  # the two share OpenMP, whose count numba resets as it starts
        torch.set_num_threads(threads)


def launch(routine: Callable[..., Any], *arguments: Any) -> Any:
    """Runs a parallel routine with as many threads as torch uses. It sees tensors as arrays."""
    _use_threads(torch.get_num_threads(), threading.get_ident())
    return routine(*[value.numpy(force=True) if isinstance(value, Tensor) else value for value in arguments])
