"""Layers, with Keras's arguments and weight layouts. Read `base.py`, then `dense.py`."""

from tinygrad_nn.nn.layers.activation import Activation, Lambda, LeakyReLU, ReLU, Softmax
from tinygrad_nn.nn.layers.attention import MultiHeadAttention
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.convolution import (
    AveragePooling1D,
    AveragePooling2D,
    Conv1D,
    Conv2D,
    Conv2DTranspose,
    GlobalAveragePooling1D,
    GlobalAveragePooling2D,
    GlobalMaxPooling1D,
    GlobalMaxPooling2D,
    MaxPooling1D,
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
    Rescaling,
)
from tinygrad_nn.nn.layers.placeholders import Input
from tinygrad_nn.nn.layers.recurrent import GRU, LSTM, Bidirectional, SimpleRNN
from tinygrad_nn.nn.layers.reshaping import (
    Flatten,
    RepeatVector,
    Reshape,
    UpSampling2D,
    ZeroPadding2D,
)

MaxPool2D, AvgPool2D = MaxPooling2D, AveragePooling2D
MaxPool1D, AvgPool1D = MaxPooling1D, AveragePooling1D
GlobalMaxPool1D, GlobalMaxPool2D = GlobalMaxPooling1D, GlobalMaxPooling2D
