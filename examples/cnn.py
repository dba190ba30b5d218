"""A convolutional network reads handwritten digits.

A Dense layer must learn a stroke anew at every position. A convolution slides one small filter over
the whole image, so it needs far fewer weights and makes fewer mistakes.
"""

import argparse

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import datasets, nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, help="10, or 1 with --quick")
parser.add_argument("--quick", action="store_true", help="a few seconds, on fewer images")
args = parser.parse_args()
epochs = args.epochs or (1 if args.quick else 10)

tn.random.set_seed(0)
images, labels = datasets.digits(size=28)
order = tn.random.generator().permutation(len(labels))  # the digits come sorted
held_out, train = order[:1000], order[1000 : 2000 if args.quick else None]
X = images[..., None]  # one channel: grey

model = nn.Sequential(
    [
        nn.Input(shape=(28, 28, 1)),
        nn.Conv2D(16, 5, activation="relu"),
        nn.MaxPooling2D(2),
        nn.Conv2D(32, 5, activation="relu"),
        nn.MaxPooling2D(2),
        nn.Flatten(),
        nn.Dropout(0.4),
        nn.Dense(10),
    ]
)
model.summary()

BATCH_SIZE = 32
steps = epochs * len(train) // BATCH_SIZE
model.compile(
    optimizer=nn.Adam(nn.CosineDecay(0.004, decay_steps=steps)),
    loss=nn.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy"],
)
history = model.fit(X[train], labels[train], batch_size=BATCH_SIZE, epochs=epochs)

accuracy = np.mean(model.predict_classes(X[held_out]) == labels[held_out])
print(f"Accuracy on {len(held_out)} held-out digits: {accuracy:.1%} (engine: {history.engine})")
