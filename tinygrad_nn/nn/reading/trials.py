"""What can be learned by trying a model out on the first two rows."""

from types import ModuleType

import numpy as np

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.autograd.recipes import keeps_all
from tinygrad_nn.autograd.tensor import next_serial
from tinygrad_nn.autograd.walk import topological_order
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
    """Refuse a model that computes with something that was meant to learn, but could not."""
    start, weights = next_serial(), set(model.weights)
    for used in tensors_behind(first_output(model, x)) - weights:
        if used.op and used.serial < start and not weights.isdisjoint(topological_order(used)):
            raise ValueError(
                f"{model.name} uses a {used.op.name} of its weights that was computed only once, "
                "and would not follow them. Compute it inside `call`, or keep its .detach()."
            )
        if used.trainable and not (used.op or used.recipe):
            is_variable = used.requires_grad is not True  # a plain global may be a constant
            if used.is_weight or is_variable or _is_kept_by(model, used):
                raise not_held(model.name, used)
    for layer in model.walk():
        lost = [w for w in layer._learns.keys() - weights if w.trainable and layer.trainable]
        replaced = {str(w.name).rpartition("/")[2] for w in lost}
        for name in replaced - layer.own_weights().keys():
            if hasattr(vars(layer).get(name), "shape"):
                raise ValueError(
                    f"{layer.name}.{name} was replaced by a constant, which cannot be trained or "
                    f"saved. To change a weight, write layer.{name}.assign(values)."
                )


def _is_kept_by(model: Layer, tensor: Tensor) -> bool:
    """Whether it is in a class's attribute, or in some plain object, where no search looks."""
    unvisited: list[object] = [*model.walk(), *map(type, model.walk())]
    seen = set()
    while unvisited and unvisited[-1] is not tensor:
        if id(x := unvisited.pop()) not in seen and not isinstance(x, ModuleType | Tensor):
            seen.add(id(x))
            unvisited += leaves(dict(getattr(x, "__dict__", {})))
    return bool(unvisited)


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
