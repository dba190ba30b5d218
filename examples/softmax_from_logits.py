"""Softmax turns scores into probabilities, and `from_logits` saves the loss from their rounding."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor, datasets, diagnose, nn

tn.random.set_seed(0)
X, y = datasets.blobs(400, classes=4)
model = nn.MLP([2, 25, 15, 4])  # the last layer is linear: it gives the logits z
model.compile(loss=nn.SparseCategoricalCrossentropy(from_logits=True), optimizer=nn.Adam(0.01))
model.fit(X, y, epochs=10, verbose=0)

np.set_printoptions(precision=3, suppress=True)
logits = model.predict(X[:1])[0]
print(f"Training error: {diagnose.error(model, X, y):.1%}")
print(f"An example of class {y[0]} has logits {logits}")
print(f"and probabilities {tn.softmax(logits)}\n")

print("Class 1 is right, and the logits are [z, 0]. The true loss is about z, with a slope of 1.")
print(f"{'z':>4}{'from probabilities':>22}{'slope':>7}{'from logits':>14}{'slope':>7}")
for z in (5, 15, 20, 80):
    line = f"{z:>4}"
    for from_logits, width in ((False, 22), (True, 14)):
        scores = Tensor([[z, 0]], dtype=np.float32)
        outputs = scores if from_logits else np.exp(scores) / np.exp(scores).sum()
        loss = nn.SparseCategoricalCrossentropy(from_logits)([1], outputs)
        loss.backward()
        line += f"{loss:>{width}.3f}{scores.grad[0, 0]:>7.2f}"
    print(line)
print("Probabilities are clipped at 1e-7, so the worst mistakes would teach nothing.")
print('A layer with activation="softmax" is safe too: the loss finds the logits behind it.')
