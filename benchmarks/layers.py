"""Time training steps beside PyTorch: python benchmarks/layers.py [words], such as "gru".

Each row is a small model around one kind of layer, trained with Adam on batches of 32. A ratio
above 1 means that we are faster. A time is the best of three warm fits, in a process of its own.
The first fit also records and compiles. One kind takes under 40 seconds.
"""

import json
import os
import subprocess
import sys
import timeit

for pin in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before NumPy loads
    os.environ.pop(pin, None)

import numpy as np  # noqa: E402

BATCH = 32
# For each kind: (length or side, channels, steps in a fit), small and large.
SIZES = {
    "conv1d": [(32, 16, 300), (128, 64, 40)],
    "transposed": [(7, 16, 100), (16, 32, 16)],
    "upsampling": [(7, 16, 200), (16, 32, 40)],
    "gru": [(16, 32, 100), (64, 128, 32)],
    "bidirectional": [(16, 32, 64), (32, 128, 32)],
    "merging": [(1, 32, 1000), (64, 64, 100)],
}


def ours(kind, n, X, y, engine):
    from tinygrad_nn import nn

    class Merging(nn.Layer):
        def __init__(self):
            self.a, self.b = nn.Dense(n), nn.Dense(n)
            self.merges = nn.Add(), nn.Multiply(), nn.Concatenate()

        def call(self, x):
            (add, multiply, join), pair = self.merges, [self.a(x), self.b(x)]
            return join([add(pair), multiply(pair)])

    layers = {
        "conv1d": lambda: [
            nn.Conv1D(n, 5, activation="relu"),
            nn.MaxPooling1D(),
            nn.Conv1D(n, 5, activation="relu"),
            nn.GlobalMaxPooling1D(),
        ],
        "transposed": lambda: [
            nn.Conv2DTranspose(n, 4, 2, "same", activation="relu"),
            nn.Conv2DTranspose(n // 2, 3, 1, "same", activation="relu"),
            nn.GlobalAveragePooling2D(),
        ],
        "upsampling": lambda: [
            nn.Conv2D(n, 1),
            nn.UpSampling2D(),
            nn.ZeroPadding2D(),
            nn.GlobalMaxPooling2D(),
        ],
        "gru": lambda: [nn.GRU(n)],
        "bidirectional": lambda: [nn.Bidirectional(nn.LSTM(n))],
        "merging": lambda: [Merging(), nn.GlobalAveragePooling1D()],
    }[kind]()
    model = nn.Sequential([*layers, nn.Dense(1)])
    model.compile("adam", "mse", engine=engine)
    return lambda: model.fit(X, y, batch_size=BATCH, verbose=0).engine


def pytorch(kind, n, X, y):
    import torch
    from torch import nn

    class Then(nn.Module):
        def __init__(self, function, *layers):
            super().__init__()
            self.function, self.layers = function, nn.ModuleList(layers)

        def forward(self, x):
            return self.function(*[layer(x) for layer in self.layers] or [x])

    *layers, width = {
        "conv1d": lambda: [
            Then(lambda x: x.mT),
            *(nn.Conv1d(n, n, 5), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(n, n, 5), nn.ReLU()),
            Then(lambda x: x.amax(2)),
            n,
        ],
        "transposed": lambda: [
            Then(lambda x: x.permute(0, 3, 1, 2)),  # channels stay last in memory, which is faster
            *(nn.ConvTranspose2d(n, n, 4, 2, 1), nn.ReLU()),
            *(nn.ConvTranspose2d(n, n // 2, 3, 1, 1), nn.ReLU()),
            Then(lambda x: x.mean((2, 3))),
            n // 2,
        ],
        "upsampling": lambda: [
            Then(lambda x: x.permute(0, 3, 1, 2)),
            *(nn.Conv2d(n, n, 1), nn.Upsample(scale_factor=2), nn.ZeroPad2d(1)),
            Then(lambda x: x.amax((2, 3))),
            n,
        ],
        "gru": lambda: [Then(lambda out: out[1][0], nn.GRU(n, n, batch_first=True)), n],
        "bidirectional": lambda: [
            nn.LSTM(n, n, batch_first=True, bidirectional=True),
            Then(lambda out: torch.cat(list(out[1][0]), 1)),
            2 * n,
        ],
        "merging": lambda: [
            Then(
                lambda a, b: torch.cat([a + b, a * b], 2).mean(1), nn.Linear(n, n), nn.Linear(n, n)
            ),
            2 * n,
        ],
    }[kind]()
    model, X, y = nn.Sequential(*layers, nn.Linear(width, 1)), *map(torch.from_numpy, (X, y))
    optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True)

    def fit():
        for rows in torch.randperm(len(X)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(X[rows]), y[rows]).backward()
            optimizer.step()

    return fit


def measure(contender, kind, length, n, steps):
    """Seconds for the first fit, milliseconds for a warm step, and the engine that ran."""
    rng, sides = np.random.default_rng(0), 2 if kind in ("transposed", "upsampling") else 1
    X = rng.standard_normal((BATCH * steps, *[length] * sides, n), np.float32)
    y = rng.standard_normal((len(X), 1), np.float32)
    fit = pytorch(kind, n, X, y) if contender == "pytorch" else ours(kind, n, X, y, contender)
    first, engines = timeit.timeit(fit, number=1), []
    best = min(timeit.repeat(lambda: engines.append(fit()), number=1, repeat=3))
    return first, 1000 * best / steps, engines[-1]


def in_a_process(*job):
    command = [sys.executable, __file__, "--measure", json.dumps(job)]
    return json.loads(subprocess.check_output(command))


def main(words):
    print(f"{'ms a step':30} {'PyTorch':>7} {'eager':>7} ratio {'default':>7} ratio first fit")
    for kind, sizes in SIZES.items():
        for scale, size in zip(("small", "large"), sizes, strict=True):
            name = f"{kind} {scale} {size[0]}, {size[1]}"
            if all(word in name for word in words):
                (_, theirs, _), (_, eager, _), (first, auto, engine) = (
                    in_a_process(contender, kind, *size)
                    for contender in ("pytorch", "eager", "auto")
                )
                ratios = " ".join(f"{ms:7.2f} {theirs / ms:5.2f}" for ms in (eager, auto))
                print(f"{name:30} {theirs:7.2f} {ratios} {first:7.1f} s ({engine})", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*json.loads(sys.argv[2]))))
    else:
        main(sys.argv[1:])
