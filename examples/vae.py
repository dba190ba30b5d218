"""A variational autoencoder (VAE) learns to draw digits.

The encoder turns an image into a small cloud of codes: a mean and a variance for each number. The
decoder must redraw the image from one code of that cloud. A second term of the loss keeps the
clouds close to the standard normal distribution, so that a random code also decodes to a digit.
"""

import argparse

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import datasets, nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="5 epochs in place of 40")
epochs = 5 if parser.parse_args().quick else 40

tn.random.set_seed(0)
images = tn.random.generator().permutation(datasets.digits()[0].clip(0, 1))
train, held_out = images[:4500], images[4500:]
PIXELS, CODE = 400, 8


class Sample(nn.Layer):
    """Draws a code. The randomness enters as plain noise, so gradients reach both inputs."""

    def call(self, cloud):
        mean, log_variance = cloud
        divergence = np.sum(mean**2 + np.exp(log_variance) - 1 - log_variance, axis=1) / 2
        self.add_loss(divergence.mean() / PIXELS)  # the other term is a mean over the pixels too
        return mean + np.exp(log_variance / 2) * tn.random.normal(mean.shape)


image = nn.Input((PIXELS,))
hidden = nn.Dense(128, "relu")(image)
code = Sample()([nn.Dense(CODE)(hidden), nn.Dense(CODE)(hidden)])
decoder = nn.Sequential([nn.Dense(128, "relu"), nn.Dense(PIXELS, "sigmoid")])
vae = nn.Model(image, decoder(code))

vae.compile(nn.Adam(0.003), "binary_crossentropy")
history = vae.fit(train, train, batch_size=64, epochs=epochs, verbose=0)
print(f"Trained on the {history.engine} engine.")
error = np.mean((vae.predict(held_out) - held_out) ** 2)
print(f"Squared error of redrawn held-out digits: {error:.4f}")
print(f"Always drawing the mean image would give {np.mean((train.mean(0) - held_out) ** 2):.4f}")

print("\nNew digits, from random codes:")
drawn = decoder.predict(tn.random.normal((4, CODE))).reshape(4, 20, 20)
for row in drawn.transpose(2, 0, 1).reshape(20, 80):  # the images are stored column by column
    print("".join(" .+#"[min(int(ink * 5), 3)] for ink in row))
