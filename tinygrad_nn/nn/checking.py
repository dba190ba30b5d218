"""`model.gradcheck`: the loss as a function of the weights, handed to `tn.gradcheck`."""

from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.protocols import is_tracked
from tinygrad_nn.checking import Report, gradcheck
from tinygrad_nn.data.reading import Data
from tinygrad_nn.dispatch import value_of
from tinygrad_nn.nn.reading.examples import read_examples
from tinygrad_nn.nn.steps import Learner


def check_model(model: Learner, x: Data, y: Data | None, **options: Any) -> Report:
    read_examples(model, x, y)  # builds the model, if need be
    wide = model.copy_with(
        {w: Tensor(w.value, w.requires_grad, w.name, "float64") for w in model.weights}
    )
    for layer in wide.walk():
        layer.dtype = "float64"
    data = read_examples(wide, x, y)
    batch = data[range(len(data))]
    x, y = batch if isinstance(batch, tuple) else (batch, None)

    weights: dict[str, Tensor] = {}
    for number, weight in enumerate(wide.trainable_weights):
        is_distinct = weight.name and weight.name not in weights
        weights[str(weight.name) if is_distinct else f"{weight.name or 'weight'} {number}"] = weight
    if not weights:
        raise ValueError("The model has no trainable weights to check. Are all the layers frozen?")

    def loss(values: dict[str, Any]) -> Tensor:
        if any(map(is_tracked, values.values())):
            return wide.copy_with({weights[k]: values[k] for k in weights}).compute_loss(x, y)
        for name, weight in weights.items():
            weight.value = value_of(values[name])
        return wide.compute_loss(x, y)

    return gradcheck(loss, {name: weight.value for name, weight in weights.items()}, **options)
