"""When a numba routine is used, and how it is run on tensors."""

from collections.abc import Callable

import numba
import torch
from torch import Tensor

MIN_BATCH = 16  # fewer inputs do not repay a routine's set-up; under `torch.vmap` the Laplace method passes one


def suits(inputs: Tensor, *weights: Tensor) -> bool:
    """Whether a layer should take a tuned path for [input, ...]."""
    plain_floats = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in (inputs, *weights))
    return len(inputs) >= MIN_BATCH and plain_floats and not torch.is_autocast_enabled("cpu")


def launch(routine: Callable[..., None], *tensors: Tensor) -> None:
    """Runs a parallel routine with as many threads as torch uses."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # the two share OpenMP, whose count numba resets as it starts
        torch.set_num_threads(threads)
    routine(*(tensor.detach().numpy() for tensor in tensors))
