"""PyTorch, with fused Adam and batches sliced straight from tensors."""

import numpy as np
import torch
import workloads
from torch import nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention
from workloads import HEADS, LENGTH, VOCABULARY, WIDTH


def _as_in_keras(model):
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        elif isinstance(layer, nn.Embedding):
            nn.init.uniform_(layer.weight, -0.05, 0.05)
    return model


def _mlp(sizes):
    layers = [(nn.Linear(m, n), nn.ReLU()) for m, n in zip(sizes, sizes[1:], strict=False)]
    return nn.Sequential(*sum(layers, ())[:-1])


def _started(sizes):
    model = _mlp(sizes)
    for p, w in zip(model.parameters(), workloads.starting_weights(sizes), strict=True):
        p.data = torch.from_numpy(w.T.copy())
    return model


def _fitting(make_model, X, y, batch, epochs):
    X, y = torch.from_numpy(X), torch.from_numpy(y)

    def run():
        torch.manual_seed(0)
        model = _as_in_keras(make_model())
        optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True)
        for _ in range(epochs):
            order, losses = torch.randperm(len(X)), []
            for x_batch, y_batch in zip(X[order].split(batch), y[order].split(batch), strict=True):
                optimizer.zero_grad()
                loss = cross_entropy(model(x_batch).flatten(0, -2), y_batch.flatten())
                loss.backward()
                optimizer.step()
                losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    return run


def digits():
    return _fitting(lambda: _mlp([400, 25, 15, 10]), *workloads.saved_digits(20), 32, 40)


def fit_dense(sizes, batch, rows, epochs):
    return _fitting(lambda: _mlp(sizes), *workloads.classes(sizes, rows), batch, epochs)


def fit_conv(batch, epochs):
    def make():
        first = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2)
        second = nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)
        model = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(400, 10))
        return model.to(memory_format=torch.channels_last)

    X, y = workloads.saved_digits(28)
    return _fitting(make, X[:, None], y, batch, epochs)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY)
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)

    def forward(self, x):
        return self.out(self.lstm(self.embed(x))[0])


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY)
        self.positions = nn.Embedding(LENGTH, WIDTH)
        self.project = nn.Sequential(nn.LayerNorm(WIDTH, 1e-3), nn.Linear(WIDTH, 3 * WIDTH))
        self.join = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH, 1e-3), _mlp([WIDTH, 4 * WIDTH, WIDTH]))

    def forward(self, x):
        x = self.embed(x) + self.positions.weight
        q, k, v = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        heads = scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.join(heads.transpose(1, 2).flatten(2))
        return self.out(x + self.mix(x))


def fit_lstm(batch, epochs):
    return _fitting(Recurrent, *workloads.tokens(), batch, epochs)


def fit_transformer(batch, epochs):
    return _fitting(Transformer, *workloads.tokens(), batch, epochs)


def chain(shape):
    def run():
        for _ in range(100):
            a, b = (torch.full(shape, x, requires_grad=True) for x in (0.1, 0.9))
            y = a
            for _ in range(30):
                y = (y * b + a).tanh()
            y.sum().backward()
        return a.grad.mean().item()

    return run


def own_loop(sizes, penalties):
    X, y = map(torch.from_numpy, workloads.classes(sizes, 32))

    def run():
        model = _started(sizes)
        optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True)
        for _ in range(500):
            optimizer.zero_grad()
            loss = cross_entropy(model(X), y)
            loss.backward()
            optimizer.step()
        return loss.item()

    return run


def gradcheck(rows):
    X, y = workloads.classes([400, 10], rows)
    X, y = torch.from_numpy(X).double(), torch.from_numpy(y)
    start = workloads.starting_weights([400, 25, 10], np.float64)
    weights = [torch.tensor(w, requires_grad=True) for w in start]

    def loss(W1, b1, W2, b2):
        return cross_entropy(torch.addmm(b2, torch.addmm(b1, X, W1).sigmoid(), W2), y)

    return lambda: torch.autograd.gradcheck(loss, weights)


def predict(sizes, rows):
    X, model = workloads.classes(sizes, rows)[0], _started(sizes)

    def once():
        with torch.no_grad():
            return model(torch.from_numpy(X)).numpy()

    return lambda: [once() for _ in range(300)][-1].std()
