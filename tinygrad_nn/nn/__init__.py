"""Neural networks, with Keras's names, defaults and numbers."""

from tinygrad_nn.data.classes import to_categorical
from tinygrad_nn.nn import (
    activations,
    callbacks,
    initializers,
    layers,
    losses,
    metrics,
    optimizers,
    regularizers,
    schedules,
)
from tinygrad_nn.nn.callbacks import (
    Callback,
    EarlyStopping,
    History,
    LearningRateScheduler,
    ModelCheckpoint,
)
from tinygrad_nn.nn.initializers import (
    Constant,
    GlorotNormal,
    GlorotUniform,
    HeNormal,
    HeUniform,
    Ones,
    Orthogonal,
    RandomNormal,
    RandomUniform,
    Zeros,
)
from tinygrad_nn.nn.layers import *  # noqa: F403
from tinygrad_nn.nn.layers.inputs import floatx, set_floatx
from tinygrad_nn.nn.losses import (
    BinaryCrossentropy,
    CategoricalCrossentropy,
    Hinge,
    Huber,
    Loss,
    MeanAbsoluteError,
    MeanSquaredError,
    SparseCategoricalCrossentropy,
)
from tinygrad_nn.nn.metrics import (
    AUC,
    Accuracy,
    BinaryAccuracy,
    CategoricalAccuracy,
    F1Score,
    Precision,
    Recall,
    SparseCategoricalAccuracy,
)
from tinygrad_nn.nn.model import Model
from tinygrad_nn.nn.optimizers import SGD, Adam, AdamW, Optimizer, RMSprop
from tinygrad_nn.nn.regularizers import L1, L2
from tinygrad_nn.nn.saving.models import load_model
from tinygrad_nn.nn.schedules import CosineDecay, ExponentialDecay, PiecewiseConstantDecay
from tinygrad_nn.nn.sequential import MLP, Residual, Sequential
from tinygrad_nn.support import advice as _advice

_advice.explain_missing_names(__name__, "docs/networks.md lists what there is.")
