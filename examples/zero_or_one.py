"""The course's first network, 400-25-15-1, tells a handwritten 0 from a 1.

It is written as in the course's notebooks. Only the imports differ.
"""

import tinygrad_nn.tf as tf
from tinygrad_nn import datasets, diagnose
from tinygrad_nn.tf.keras.layers import Dense
from tinygrad_nn.tf.keras.models import Sequential

tf.random.set_seed(1234)
X, y = datasets.digits()
train, _, test = diagnose.split(X[y < 2], y[y < 2], cv=0)

model = Sequential(
    [
        tf.keras.Input(shape=(400,)),
        Dense(25, activation="sigmoid"),
        Dense(15, activation="sigmoid"),
        Dense(1, activation="sigmoid"),
    ],
    name="zero_or_one",
)
model.summary()
model.compile(loss=tf.keras.losses.BinaryCrossentropy(), optimizer=tf.keras.optimizers.Adam(0.001))
model.fit(*train, epochs=20)

print("\nThe output is the probability of a 1.")
for image, label in zip(test[0][:4], test[1][:4], strict=True):
    print(f"  for a {label}: {model.predict(image.reshape(1, 400)).item():.3f}")
print(f"Test error: {diagnose.error(model, *test):.1%}")
