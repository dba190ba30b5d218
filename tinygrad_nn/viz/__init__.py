"""Pictures and explanations. Read `diagram`, then `graph_diagram`, then `explanation`."""

from tinygrad_nn.viz import plots
from tinygrad_nn.viz.explanation import Explanation, Step, explain
from tinygrad_nn.viz.picture import Picture, draw

__all__ = ["Explanation", "Picture", "Step", "draw", "explain", "plots"]
