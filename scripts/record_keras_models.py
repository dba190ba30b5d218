"""Run tests/nn/branching.py in real Keras, and store the results, so that the tests need no Keras.

KERAS_BACKEND=jax python -m scripts.record_keras_models
"""

import keras
import numpy as np

from tests.nn import branching

results = {}
for form in branching.FORMS:
    keras.utils.set_random_seed(0)
    model = branching.model(form, keras, keras.layers, keras.ops.tanh)
    results |= {f"{form}/start/{n}": weight for n, weight in enumerate(model.get_weights())}
    results |= {f"{form}/end/{name}": x for name, x in branching.train(model, form).items()}
np.savez_compressed(branching.RECORDING, **results)
print(f"Recorded {len(results)} arrays from Keras {keras.__version__}.")
