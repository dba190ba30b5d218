"""Collaborative filtering: learn tastes and film features together, from ratings alone.

The rating of film i by user j is predicted as x[i] · w[j] + b[j]. This is no stack of layers, so it
is trained with a gradient tape. The ratings are made up, from three hidden features and some noise.
"""

import numpy as np

import tinygrad_nn.tf as tf

FILMS, USERS, FEATURES, LAMBDA = 120, 80, 3, 1.0

rng = np.random.default_rng(0)
liking = 3 + 0.6 * rng.normal(size=(FILMS, FEATURES)) @ rng.normal(size=(FEATURES, USERS))
ratings = liking + rng.normal(0, 0.2, liking.shape)
is_rated = rng.random(ratings.shape) < 0.3  # the other 70% are kept for the test
film_means = np.mean(ratings, axis=1, where=is_rated, keepdims=True)

tf.random.set_seed(0)
x = tf.Variable(tf.random.normal((FILMS, FEATURES), dtype=tf.float64), name="x")
w = tf.Variable(tf.random.normal((USERS, FEATURES), dtype=tf.float64), name="w")
b = tf.Variable(tf.zeros(USERS, tf.float64), name="b")


def predicted():
    return film_means + tf.matmul(x, w, transpose_b=True) + b


optimizer = tf.keras.optimizers.Adam(0.1)
for step in range(201):
    with tf.GradientTape() as tape:
        misses = (predicted() - ratings) * is_rated
        cost = (tf.reduce_sum(misses**2) + LAMBDA * (tf.reduce_sum(x**2) + tf.reduce_sum(w**2))) / 2
    optimizer.apply_gradients(zip(tape.gradient(cost, [x, w, b]), [x, w, b], strict=True))
    if step % 50 == 0:
        print(f"Step {step:3}  cost {cost:8.1f}")

guesses = predicted().numpy()
for name, guess in (("each film's mean", film_means), ("the model", guesses)):
    print(f"Test error of {name}: {np.abs(guess - ratings)[~is_rated].mean():.2f} stars")

print("For user 0, among the films that they have not rated:")
best_first = tf.argsort(guesses[:, 0], direction="DESCENDING").numpy()
for film in [film for film in best_first if not is_rated[film, 0]][:3]:
    print(f"  film {film:3}  predicted {guesses[film, 0]:.1f}, in truth {ratings[film, 0]:.1f}")
