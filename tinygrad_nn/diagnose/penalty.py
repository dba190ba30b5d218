"""The lecture's λ, and what it is in Keras's terms."""

from tinygrad_nn import nn
from tinygrad_nn.nn.component import Choice, number, whole_number


def lambda_ladder(steps: int = 12) -> list[float]:
    """The values of λ that the lecture tries: 0, then 0.01 doubled again and again up to 10.24.

    >>> lambda_ladder(5)
    [0.0, 0.01, 0.02, 0.04, 0.08]
    """
    return [0.0, *(0.01 * 2**step for step in range(whole_number("steps", steps) - 1))]


def l2_from_lambda(lam: float, m: int, loss: Choice, outputs: int = 1) -> nn.L2:
    """The `L2` that has the same minimum as the lecture's λ/2m · Σw², for m training examples.

    Keras's squared error has no ½, and it averages over the K `outputs` where the lecture adds.
    So c is λ/2m with a softmax loss, λ/2mK with binary cross-entropy and λ/mK with "mse".

    >>> l2_from_lambda(1.0, m=100, loss="mse").l2
    0.01
    """
    outputs, loss = whole_number("outputs", outputs), nn.losses.get(loss)
    share_of_lectures_cost = {
        nn.MeanSquaredError: 2 / outputs,
        nn.BinaryCrossentropy: 1 / outputs,
        nn.CategoricalCrossentropy: 1,
        nn.SparseCategoricalCrossentropy: 1,
    }.get(type(loss))
    if share_of_lectures_cost is None:
        raise ValueError(
            f"The lecture's lambda is for squared error or cross-entropy, not {loss.name}."
        )
    return nn.L2(share_of_lectures_cost * number("lam", lam) / (2 * whole_number("m", m)))
