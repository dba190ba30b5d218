"""The course's 120-40-6 network learns the noise in its training set. An L2 penalty stops that."""

from pathlib import Path

import matplotlib.pyplot as plt

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, nn

train = datasets.blobs(150, classes=6, noise=1.4)
cv = datasets.blobs(1200, classes=6, noise=1.4, seed=1)
# The clouds overlap, so even the best rule, to pick the nearest centre, makes mistakes.
baseline = 0.15

figure, axes = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
for strength, ax in zip((0.0, 0.1), axes, strict=True):
    tn.random.set_seed(1234)
    model = nn.Sequential(
        [
            nn.Dense(120, activation="relu", kernel_regularizer=nn.L2(strength)),
            nn.Dense(40, activation="relu", kernel_regularizer=nn.L2(strength)),
            nn.Dense(6),
        ]
    )
    model.compile(loss=nn.SparseCategoricalCrossentropy(from_logits=True), optimizer=nn.Adam(0.01))
    model.fit(*train, epochs=500, verbose=0)

    errors = diagnose.error(model, *train), diagnose.error(model, *cv)
    title = f"L2({strength}): J_train {errors[0]:.1%}, J_cv {errors[1]:.1%}"
    # With 150 examples, chance alone moves J_train by about 0.03.
    verdict = diagnose.bias_variance(
        *errors, baseline, bias_threshold=0.06, variance_threshold=0.06
    )
    print(f"{title}\n{verdict}\n")
    tn.plots.decision_regions(model, *train, ax=ax).set_title(title)

Path("output").mkdir(exist_ok=True)
figure.savefig("output/regularisation.png")
print("The decision regions are drawn in output/regularisation.png")
