"""Two towers predict how a viewer will rate a film.

One network turns a viewer's features into a vector, and another does the same for a film. The
rating is the dot product of the two. Afterwards the film tower alone finds films that are alike.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

tn.random.set_seed(0)
rng = tn.random.generator()

# Made-up data. Each film is of one genre, and a rating says how much the viewer likes that genre.
GENRES, RATINGS = 4, 3000
genre = np.arange(60) % GENRES
films = rng.normal(size=(GENRES, 10))[genre] + rng.normal(0, 0.5, (60, 10))
tastes = rng.uniform(-1, 1, (200, GENRES))
viewers = tastes @ rng.normal(size=(GENRES, 6))
who, what = rng.integers(200, size=RATINGS), rng.integers(60, size=RATINGS)
ratings = tastes[who, genre[what]] + rng.normal(0, 0.05, RATINGS)


def tower(name):
    return nn.Sequential([nn.Dense(32, "relu"), nn.Dense(8)], name=name)


def unit_length(v):
    return v / np.sqrt(np.sum(v**2, axis=1, keepdims=True) + 1e-12)


viewer, film = nn.Input((6,), name="viewer"), nn.Input((10,), name="film")
viewer_vector = tower("viewer_tower")(viewer)
film_vector = unit_length(tower("film_tower")(film))
model = nn.Model([viewer, film], nn.Dot(axes=1)([viewer_vector, film_vector]))
model.summary()

model.compile(nn.Adam(0.005), "mse")
history = model.fit(
    [viewers[who], films[what]], ratings, epochs=15, validation_split=0.2, verbose=0
)
print(f"\nSquared error on held-out ratings: {history.history['val_loss'][-1]:.3f}")
print(f"Always guessing the mean would give {ratings.var():.3f}")

# A model cut out of the trained one shares its weights.
vectors = nn.Model(film, film_vector).predict(films)
nearest = np.argsort(vectors @ vectors.T, axis=1)[:, -2]  # the very nearest is the film itself
print(f"Films whose nearest film is of the same genre: {np.mean(genre[nearest] == genre):.0%}")
