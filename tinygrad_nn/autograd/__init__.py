"""The engine. Read `tensor.py`, then `walk.py`, then `ops/elementwise.py`."""

from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.modes import no_grad
from tinygrad_nn.autograd.tensor import Op, Tensor
from tinygrad_nn.autograd.transforms import grad, hessian, jacobian, jvp, value_and_grad
from tinygrad_nn.autograd.vmap import vmap
