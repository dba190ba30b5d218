"""The built-in ops. Importing this fills the table that sends `np.*` calls on Tensors to them."""

from tinygrad_nn.autograd.ops import elementwise, indexing, linalg, neural, reductions, shapes
from tinygrad_nn.autograd.ops.table import OPS

__all__ = ["OPS", "elementwise", "indexing", "linalg", "neural", "reductions", "shapes"]
