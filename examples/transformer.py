"""A small transformer learns to continue text, one character at a time.

Each position may attend only to those before it, so one pass over a passage gives a lesson at every
character: which comes next? To write, the model draws a character and reads it back in.

    python examples/transformer.py [my_text.txt]

Without a file, it reads the language reference that Python's own help() shows.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

CONTEXT, WIDTH, HEADS, BLOCKS = 32, 64, 4, 2
BATCH_SIZE = 16

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", type=Path, help="a UTF-8 text file")
parser.add_argument("--epochs", type=int, help="8, or 1 with --quick")
parser.add_argument("--quick", action="store_true", help="a few seconds, on fewer passages")
args = parser.parse_args()
epochs = args.epochs or (1 if args.quick else 8)
passages_per_epoch = 640 if args.quick else 6400

if args.file:
    try:
        text = args.file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {args.file} as UTF-8 text: {error}")
else:
    text = " ".join(" ".join(topics.values()).split())  # without its indentation
if len(text) < 20 * CONTEXT:
    parser.error(f"the text has {len(text)} characters, and at least {20 * CONTEXT} are needed")

alphabet = sorted(set(text))
token_of = {character: token for token, character in enumerate(alphabet)}
tokens = np.array([token_of[character] for character in text])
train, held_out = np.split(tokens, [len(tokens) * 9 // 10])


def passages(tokens, count):
    """Random passages, and for targets the same passages one character later."""
    starts = tn.random.generator().integers(len(tokens) - CONTEXT, size=(count, 1))
    positions = starts + np.arange(CONTEXT)
    return tokens[positions], tokens[positions + 1]


def block():
    """Positions first gather what they need from earlier ones; then each works on it alone."""
    attention = nn.MultiHeadAttention(HEADS, WIDTH // HEADS, use_causal_mask=True)
    return [
        nn.Residual([nn.LayerNormalization(), attention]),
        nn.Residual([nn.LayerNormalization(), nn.Dense(4 * WIDTH, "relu"), nn.Dense(WIDTH)]),
    ]


def write(model, prompt, length, temperature=0.7):
    """Below a temperature of 1, likely characters become likelier still."""
    written = list(prompt)
    for _ in range(length):
        logits = model.predict([written[-CONTEXT:]])[0, -1].astype(float)
        chances = tn.softmax(logits / temperature)
        written.append(tn.random.generator().choice(len(alphabet), p=chances))
    return "".join(alphabet[token] for token in written)


tn.random.set_seed(0)
model = nn.Sequential(
    [
        nn.Input(shape=(None,)),
        nn.Embedding(len(alphabet), WIDTH),
        nn.PositionEmbedding(CONTEXT),
        *(layer for _ in range(BLOCKS) for layer in block()),
        nn.LayerNormalization(),
        nn.Dense(len(alphabet)),
    ]
)
steps = epochs * passages_per_epoch // BATCH_SIZE
rate = nn.CosineDecay(0.0, steps, warmup_target=0.005, warmup_steps=steps // 20)
model.compile(nn.AdamW(rate), nn.SparseCategoricalCrossentropy(from_logits=True))

shares = np.bincount(tokens) / len(tokens)
print(f"{len(text):,} characters of {len(alphabet)} kinds; {model.count_params():,} weights")
print(f"Knowing only how common each character is gives a loss of {-shares @ np.log(shares):.2f}")

validation = passages(held_out, passages_per_epoch // 20)
for epoch in range(1, epochs + 1):  # fresh passages each time; a new fit carries on from the last
    X, y = passages(train, passages_per_epoch)
    history = model.fit(X, y, BATCH_SIZE, validation_data=validation, verbose=0)
    loss, held_out_loss = history.history["loss"][0], history.history["val_loss"][0]
    print(f"Epoch {epoch}: loss {loss:.2f}, held out {held_out_loss:.2f} ({history.engine})")

print(write(model, held_out[:CONTEXT], length=80 if args.quick else 500))
