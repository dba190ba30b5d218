"""Record NumPy calls (`tracer`), then print them (`export`) or replay them quickly (`step`)."""

from tinygrad_nn.compiler.export import Program, trace
from tinygrad_nn.compiler.program import TraceError
