"""The built-in ops. Importing this fills the table that sends `np.*` calls on Tensors to them."""

from tinygrad_nn.autograd.ops import (
    decompositions,
    elementwise,
    indexing,
    linalg,
    neural,
    reductions,
    shapes,
    special,
)
from tinygrad_nn.autograd.ops.table import OPS
