"""Decision trees that show their working. They use no autograd.

Read `measures` for the lecture's formulas, then `growing` for how a tree is built.
"""

from tinygrad_nn.trees.estimators import DecisionTreeClassifier, DecisionTreeRegressor, load_tree
from tinygrad_nn.trees.measures import binary_entropy, entropy, information_gain, one_hot
from tinygrad_nn.trees.nodes import Node, Split

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "Node",
    "Split",
    "binary_entropy",
    "entropy",
    "information_gain",
    "load_tree",
    "one_hot",
]
