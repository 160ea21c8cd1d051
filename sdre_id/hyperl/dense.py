"""The dense layer, which takes most of the time of an update."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class _Backend(threading.local):
    numpy = False


_backend = _Backend()


@contextmanager
def numpy_products() -> Iterator[None]:
    """Within this block, dense layers on the CPU multiply with NumPy, in the same precision.

    At these sizes torch's own product takes twice as long on an AMD processor. But torch can't
    trace, export or differentiate twice what NumPy computes, so only TD3's updates use this.
    """
    before, _backend.numpy = _backend.numpy, True
    try:
        yield
    finally:
        _backend.numpy = before


def dense(x: Tensor, W: Tensor, b: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """Return x Wᵀ + b, or its ReLU, for x of shape (rows, inputs) and W (outputs, inputs)."""
    if not (_backend.numpy and x.is_cpu):
        y = nn.functional.linear(x, W, b)
    elif torch.is_grad_enabled():
        return _OnNumPy.apply(x, W, b, relu)
    else:
        y = _product(x, W.T) if b is None else _product(x, W.T).add_(b)
    return y.relu_() if relu else y


class Dense(nn.Linear):
    """`dense` with weights of its own."""

    def __init__(self, inputs: int, outputs: int, *, relu: bool = False) -> None:
        super().__init__(inputs, outputs)
        self.relu = relu

    def forward(self, x: Tensor) -> Tensor:
        return dense(x, self.weight, self.bias, relu=self.relu)


class _OnNumPy(torch.autograd.Function):
    """y = x Wᵀ + b. For g = ∂L/∂y, ∂L/∂x = g W, ∂L/∂W = gᵀx and ∂L/∂b = Σ g."""

    @staticmethod
    def forward(context: Any, x: Tensor, W: Tensor, b: Tensor | None, relu: bool) -> Tensor:
        y = dense(x, W, b, relu=relu)  # torch has turned gradients off in here
        context.save_for_backward(x, W, y if relu else None)
        return y

    @staticmethod
    def backward(context: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        x, W, y = context.saved_tensors
        if y is not None:
            g = torch.ops.aten.threshold_backward(g, y, 0)  # g where y > 0, and 0 elsewhere
        for_x, for_W, for_b, _ = context.needs_input_grad
        return (
            _product(g, W) if for_x else None,
            _product(g.T, x) if for_W else None,
            g.sum(0) if for_b else None,
            None,
        )


def _product(a: Tensor, b: Tensor) -> Tensor:
    return torch.from_numpy(a.numpy().dot(b.numpy()))
