"""More data cures high variance, and does nothing for high bias."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, nn

tn.random.set_seed(0)
X, y = datasets.digits()
train, cv, _ = diagnose.split(X, y, cv=0.3, test=0)


def make_model(hidden_units):
    model = nn.MLP([400, hidden_units, 10], "tanh")
    model.compile(loss=nn.SparseCategoricalCrossentropy(from_logits=True), optimizer=nn.Adam(0.01))
    return model


figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True, layout="constrained")
for hidden_units, ax in zip((1, 25), axes, strict=True):
    curve = diagnose.learning_curve(
        partial(make_model, hidden_units),
        train,
        cv,
        sizes=np.linspace(500, 3500, 4),
        baseline=0.02,  # a guess at how often a person misreads these digits
        repeats=2,
        epochs=15,
        verbose=0,
    )
    print(f"A hidden layer of {hidden_units}\n{curve}\n")
    curve.plot(ax=ax).set_title(f"400-{hidden_units}-10")

Path("output").mkdir(exist_ok=True)
figure.savefig("output/learning_curves.png")
print("The curves are drawn in output/learning_curves.png")
