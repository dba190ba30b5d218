"""What can be learned by trying a model out on the first two rows."""

import numpy as np

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.autograd.recipes import keeps_all
from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.layers.activation import not_held, tensors_behind
from tinygrad_nn.support.nested import Nest, leaves


def first_output(model: Layer, x: Dataset) -> Nest:
    """The output for the first rows, with its whole recipe. Computing it builds the model."""
    rows = range(min(2, len(x)))
    with no_grad(), setting(keeps_all, True):
        output = model(x[rows], training=False)
    if any(not isinstance(y, Tensor) or y.shape[:1] != (len(rows),) for y in leaves(output)):
        raise TypeError(f"A model must return Tensors with a row per example, not {output!r}.")
    return output


def check_weights_are_held(model: Layer, x: Dataset) -> None:
    """A layer that is made in `call`, or a global Variable, would never be trained."""
    for used in tensors_behind(first_output(model, x)) - set(model.weights):
        is_variable = used.requires_grad is not True  # a plain Tensor may be meant as a constant
        if used.trainable and not (used.op or used.recipe) and (used.is_weight or is_variable):
            raise not_held(model.name, used)


def entries_per_example(model: Layer, x: Dataset) -> int:
    """How large the model's largest array is for each row, such as attention's table of scores."""
    outputs = leaves(first_output(model, x))
    found, output = tensors_behind(outputs), outputs[0]
    weights = {w.size for w in found if w.is_weight}  # and their reshapes: these do not grow
    sizes = [tensor.size for tensor in found if tensor.size not in weights or tensor.ndim > 2]
    return max([*sizes, output.size, len(output)]) // len(output)


@no_grad()
@np.errstate(all="ignore")
def strays(model: Layer, x: Dataset, place: int) -> bool:
    """Whether other weights would take the output outside [0, 1]. One example of that is proof."""
    generator, twin = np.random.default_rng(0), model.copy_with({})
    for _ in range(8):
        for weight in twin.parameters():
            weight.data = generator.normal(0, 3, weight.shape)
        output = leaves(twin(x[range(min(2, len(x)))], training=False))[place]
        if np.any(abs(output.value - 0.5) > 0.501):
            return True
    return False
