"""Settings of the whole process that make CPU training faster. Only the commands apply them."""

import atexit
import ctypes
import gc
import os
import platform
from functools import cache

import torch

from spinbayes.limits import usable_cores

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from glibc's malloc.h


def use_threads(count: int | None) -> None:
    """By default torch's own choice, which knows nothing of a cgroup's quota."""
    torch.set_num_threads(count or min(torch.get_num_threads(), usable_cores()))


@cache
def tune_process() -> None:
    gc.freeze()  # the imports leave very many objects, on which each full collection would spend 0.2 s
    atexit.register(gc.unfreeze)  # or an extension module may report its objects as leaked
    torch.set_flush_denormal(True)  # vanishing gradients would otherwise slow arithmetic many times over
    if not torch.cuda.is_available():
        # Lightning sets this, and it makes the optimiser search for NVIDIA's library at every step.
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    if platform.libc_ver()[0] == "glibc":
        # By default each step's tensors go back to the kernel, and the next step pays for thousands of page faults.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
