"""The main job: learn handwritten digits, check the gradients, and draw the graph."""

from pathlib import Path

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import datasets, nn

tn.random.set_seed(1234)
X, y = datasets.digits()  # 5,000 images of 20 x 20 pixels, sorted by digit
held_out, train = np.split(np.random.default_rng(0).permutation(len(X)), [1000])

model = nn.Sequential(
    [
        nn.Input(shape=(400,)),
        nn.Dense(25, activation="relu", kernel_regularizer=nn.L2(0.002), name="layer1"),
        nn.Dense(15, activation="relu", name="layer2"),
        nn.Dense(10, name="logits"),
    ],
    name="digits",
)
model.compile(
    loss=nn.SparseCategoricalCrossentropy(from_logits=True),
    optimizer=nn.Adam(learning_rate=0.001),
    metrics=["accuracy"],
)
model.summary()

history = model.fit(X[train], y[train], epochs=40)
loss, accuracy = model.evaluate(X[held_out], y[held_out])
print(f"\nTrained on the {history.engine} engine. Held-out accuracy: {accuracy:.1%}\n")

sample = held_out[:8]
print(model.gradcheck(X[sample], y[sample]))

loss = model.compute_loss(X[sample], y[sample])
loss.backward()
Path("output").mkdir(exist_ok=True)
picture = tn.draw(loss)
try:
    path = picture.save("output/digits.svg")
except ImportError as no_graphviz:
    print(no_graphviz)
    path = picture.save("output/digits.txt")
print(f"\nThe graph is drawn in {path.resolve()}")
