"""micrograd, on the task of its demo: a max-margin loss on two moons."""

import workloads
from micrograd.engine import Value
from micrograd.nn import MLP


def moons(steps):
    X, y = workloads.half_moons()

    def run():
        model, start = MLP(2, [16, 16, 1]), workloads.starting_weights([2, 16, 16, 1], float)
        for layer, kernel in zip(model.layers, start[::2], strict=True):
            for neuron, column in zip(layer.neurons, kernel.T.tolist(), strict=True):
                neuron.w = list(map(Value, column))
        for step in range(steps):
            pairs = zip(X.tolist(), y.tolist(), strict=True)
            margins = [(1 - label * model(list(map(Value, row)))).relu() for row, label in pairs]
            loss = sum(margins) / len(X) + 1e-4 * sum(p * p for p in model.parameters())
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= (1 - 0.9 * step / steps) * p.grad
        return loss.data

    return run
