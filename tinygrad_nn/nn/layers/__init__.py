"""Layers, with Keras's arguments and weight layouts. Read `base.py`, then `dense.py`."""

from tinygrad_nn.nn.layers.activation import Activation, Lambda, LeakyReLU, ReLU, Softmax
from tinygrad_nn.nn.layers.attention import MultiHeadAttention
from tinygrad_nn.nn.layers.base import Input, Layer
from tinygrad_nn.nn.layers.convolution import (
    AveragePooling2D,
    Conv2D,
    GlobalAveragePooling1D,
    GlobalAveragePooling2D,
    MaxPooling2D,
)
from tinygrad_nn.nn.layers.dense import Dense
from tinygrad_nn.nn.layers.dropout import Dropout
from tinygrad_nn.nn.layers.embedding import Embedding, PositionEmbedding
from tinygrad_nn.nn.layers.merging import Add, Concatenate, Dot, Multiply, concatenate
from tinygrad_nn.nn.layers.normalization import (
    BatchNormalization,
    LayerNormalization,
    Normalization,
)
from tinygrad_nn.nn.layers.recurrent import LSTM, SimpleRNN
from tinygrad_nn.nn.layers.reshaping import Flatten, Reshape

MaxPool2D, AvgPool2D = MaxPooling2D, AveragePooling2D
