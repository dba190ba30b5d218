"""Watch a network learn three spirals. Open training.html in a browser, and press Play.

Then try "sigmoid" with many more layers, or "relu" with a learning rate of 1, and see what fails.
"""

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, nn

tn.random.set_seed(0)
X, y = datasets.spirals(600, noise=0.035)
hidden = [nn.Dense(8, "tanh", name="layer 1"), nn.Dense(6, "tanh", name="layer 2")]
model = nn.Sequential([nn.Input(shape=(2,)), *hidden, nn.Dense(3, "softmax", name="output")])
model.compile(nn.Adam(0.01), "sparse_categorical_crossentropy")

watch = diagnose.Watch(X, y)
model.fit(X, y, epochs=200, validation_split=0.3, callbacks=[watch])
print(watch.diagnosis)
print("The page is in", watch.save("training.html"))
