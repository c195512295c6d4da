"""A fast way to a formula's value and first derivative, which leaves everything else to the formula itself."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

MIN_BATCH = 16  # fewer inputs do not repay a routine's set-up


def untraced(*tensors: Tensor | None) -> bool:
    """False wherever torch must see each operation: under `torch.compile`, `torch.func` or forward mode."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return False
    return not torch._C._len_torch_dispatch_stack() and all(
        type(tensor) in (Tensor, nn.Parameter)
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)  # as `is_grads_batched` makes
        and forward_ad.unpack_dual(tensor).tangent is None
        for tensor in tensors
        if tensor is not None
    )


def is_cpu_float(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


class Kernel:
    """Called as `plain` is, on tensors or None. A subclass gives the formula, and a fast `forward` and `backward`."""

    def plain(self, *operands: Any, **_: Any) -> Any:
        """One tensor or a tuple of several, by torch's own operations."""
        raise NotImplementedError

    def supports(self, *operands: Any, **_: Any) -> bool:
        """Whether `forward` should take these. The first is [input, ...]."""
        floats = all(is_cpu_float(operand) for operand in operands if operand is not None)
        return floats and len(operands[0]) >= MIN_BATCH and not torch.is_autocast_enabled("cpu")

    def forward(self, *operands: Any, **_: Any) -> tuple[Any, tuple[Tensor, ...]]:
        """What `plain` returns, and the tensors to keep for `backward`."""
        raise NotImplementedError

    def backward(self, operands: Any, kept: Any, upstream: Any) -> tuple[Tensor | None, ...]:
        """The gradient of each operand, from that of each output."""
        raise NotImplementedError

    def __call__(self, *operands: Tensor | None) -> Any:
        if untraced(*operands) and self.supports(*operands):
            return _Call.apply(self, *operands)
        return self.plain(*operands)


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, kernel: Kernel, *operands: Tensor | None) -> Any:
        outputs, kept = kernel.forward(*operands)
        context.kernel, context.n_operands = kernel, len(operands)
        context.save_for_backward(*operands, *kept)
        return outputs

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        saved = context.saved_tensors
        operands, kept = saved[: context.n_operands], saved[context.n_operands :]
        # Grad mode is on only under create_graph=True, where this gradient will itself be differentiated.
        if torch.is_grad_enabled() or not untraced(*upstream):
            return None, *_plain_backward(context.kernel, operands, upstream)
        return None, *context.kernel.backward(operands, kept, upstream)


def _plain_backward(kernel: Kernel, operands: tuple[Any, ...], upstream: tuple[Tensor, ...]) -> list[Tensor | None]:
    places = range(len(operands))
    given = {place: operands[place] for place in places if operands[place] is not None}
    pull_back = torch.func.vjp(lambda given: kernel.plain(*map(given.get, places)), given)[1]
    (gradients,) = pull_back(upstream if len(upstream) > 1 else upstream[0])
    return [gradients.get(place) for place in places]
