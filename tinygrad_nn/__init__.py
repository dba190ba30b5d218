"""A readable autograd engine and neural network library on NumPy."""

from importlib import import_module
from types import ModuleType

from tinygrad_nn import datasets, nn, random
from tinygrad_nn.autograd import Op, Tensor, grad, hessian, jacobian, jvp, no_grad, value_and_grad
from tinygrad_nn.autograd.ops.neural import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from tinygrad_nn.checking import GradientCheckError, gradcheck
from tinygrad_nn.compiler.trace.export import trace
from tinygrad_nn.compiler.trace.program import TraceError
from tinygrad_nn.viz import plots
from tinygrad_nn.viz.explain.explanation import explain
from tinygrad_nn.viz.picture import draw

Value = Tensor  # micrograd's name for it


def __getattr__(name: str) -> ModuleType:
    """The course's other parts load when they are first used."""
    if name in ("diagnose", "tf", "theta", "trees"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
