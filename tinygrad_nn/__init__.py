"""A readable autograd engine and neural network library on NumPy."""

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
from tinygrad_nn.autograd.protocols import NUMPY as _NUMPY
from tinygrad_nn.autograd.vmap import vmap
from tinygrad_nn.checking import GradientCheckError, gradcheck
from tinygrad_nn.compiler.guard.trusted import LIBRARY as _LIBRARY
from tinygrad_nn.compiler.jit import jit
from tinygrad_nn.compiler.trace.export import trace
from tinygrad_nn.compiler.trace.program import TraceError
from tinygrad_nn.support import advice as _advice
from tinygrad_nn.viz import plots
from tinygrad_nn.viz.explain.explanation import explain
from tinygrad_nn.viz.picture import draw

Value = Tensor  # micrograd's name for it
_LIBRARY.note()

# This also loads `diagnose`, `tf`, `theta` and `trees` when they are first used.
_advice.explain_missing_names(__name__, "Layers, losses and optimisers are in tn.nn.", _NUMPY)
