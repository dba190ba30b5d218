"""Choose λ by the cross-validation error: too little overfits, and too much underfits."""

from pathlib import Path

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, nn

tn.random.set_seed(0)
train, cv, test = diagnose.split(*datasets.moons(1000, noise=0.3), cv=0.47, test=0.47)
m = len(train[1])
fit_options = {"epochs": 400, "batch_size": m}


def make_model(lam):
    loss = nn.BinaryCrossentropy(from_logits=True)
    model = nn.MLP([2, 32, 16, 1], kernel_regularizer=diagnose.l2_from_lambda(lam, m, loss))
    model.compile(loss=loss, optimizer=nn.Adam(0.02))
    return model


ladder = diagnose.lambda_ladder()
curve = diagnose.validation_curve(
    make_model, ladder, train, cv, name="lambda", repeats=3, **fit_options
)
print(f"\n{curve}")

# J_cv of the winner is flattering, since it was chosen for it. The test set is not.
model = make_model(curve.best)
model.fit(*train, verbose=0, **fit_options)
print(f"J_test: {diagnose.error(model, *test):.4f}")

Path("output").mkdir(exist_ok=True)
curve.plot().figure.savefig("output/choose_lambda.png")
print("The curve is drawn in output/choose_lambda.png")
