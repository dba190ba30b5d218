"""A character-level MLP that invents names, trained in a loop of one's own under `tn.jit`.

It sees three letters and predicts the next. The whole step is ordinary code: take `@tn.jit` away
and the numbers stay the same, but come more slowly.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

NAMES = """
ada adam alan alice amelia anna arthur bella carl carla clara daniel diana elena ella emil emma eva
felix hanna helena henry ida irene isabel jonas julia julian karin lara laura lena leo leon lila
lina lucas maria marian marina martin maya mila nadia nina noah nora olga oliver olivia oscar paul
paula rosa ruben sam samuel sara simon sofia stella theo thomas tina vera victor viola zara
""".split()  # noqa: SIM905
LETTERS = sorted({*"".join(NAMES), "."})  # "." marks the start and the end
CONTEXT = 3

rows = []
for name in NAMES:
    tokens = [LETTERS.index(letter) for letter in "." * CONTEXT + name + "."]
    rows += [tokens[i : i + CONTEXT + 1] for i in range(len(name) + 1)]
X, y = np.array(rows)[:, :-1], np.array(rows)[:, -1]

rng = np.random.default_rng(0)
table = tn.Tensor(rng.normal(size=(len(LETTERS), 8)))
W1, b1 = tn.Tensor(rng.normal(size=(CONTEXT * 8, 64)) * 0.2), tn.Tensor(np.zeros(64))
W2, b2 = tn.Tensor(rng.normal(size=(64, len(LETTERS))) * 0.01), tn.Tensor(np.zeros(len(LETTERS)))
cross_entropy = nn.SparseCategoricalCrossentropy(from_logits=True)


def logits(contexts):
    vectors = table[contexts].reshape(len(contexts), -1)
    return np.tanh(vectors @ W1 + b1) @ W2 + b2


@tn.jit
def step(contexts, following, rate):
    loss = cross_entropy(following, logits(contexts))
    loss.backward()
    for weight in (table, W1, b1, W2, b2):
        weight.data -= rate * weight.grad
    return loss


for number in range(2001):
    batch = rng.integers(len(X), size=32)
    loss = step(X[batch], y[batch], rate=0.2 if number < 1500 else 0.02)  # two rates, two records
    if number % 500 == 0:
        print(f"step {number:4}  loss {loss.item():.2f}  engine {step.engine}")
assert step.why_eager is None, step.why_eager

for _ in range(8):
    name = "." * CONTEXT
    while len(name) == CONTEXT or name[-1] != ".":
        context = np.array([[LETTERS.index(letter) for letter in name[-CONTEXT:]]])
        name += rng.choice(LETTERS, p=tn.softmax(logits(context)).numpy()[0])
    print(name.strip("."))
