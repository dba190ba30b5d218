"""Deep Q-learning: a rover on a track of eight squares learns which way to drive.

The left end pays 4 and the right end 10, and either ends the trip. A reward counts for 0.7 as much
with each move that comes before it, so close to the left end the smaller prize is the better one.
A network learns Q(s, a), the return of taking action a on square s and acting best from then on.
"""

import numpy as np

import tinygrad_nn.tf as tf
from tinygrad_nn.tf import keras

PRIZES = np.array([4, 0, 0, 0, 0, 0, 0, 10], np.float32)
GAMMA, EXPLORATION, BLEND, BATCH = 0.7, 0.5, 0.05, 32
STATES = np.eye(len(PRIZES), dtype=np.float32)  # what the network is shown on each square

tf.random.set_seed(0)
rng = np.random.default_rng(0)
network, target_network = (
    keras.Sequential([keras.Input((8,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(2)])
    for _ in range(2)
)
target_network.set_weights(network.get_weights())
optimizer = keras.optimizers.Adam(0.01)


@tf.function
def learn(states, actions, rewards, next_states, goes_on):
    """Move Q(s, a) towards r + gamma · max Q(s', a'), as a slowly changing copy estimates it."""
    targets = rewards + GAMMA * goes_on * tf.reduce_max(target_network(next_states), axis=1)
    with tf.GradientTape() as tape:
        q = tf.reduce_sum(network(states) * tf.one_hot(actions, 2), axis=1)
        loss = keras.losses.MSE(targets, q)
    weights = network.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    for slow, fast in zip(target_network.weights, network.weights, strict=True):
        slow.assign(slow + BLEND * (fast - slow))


memory = []
square = 3
for _ in range(1000):
    greedy = np.argmax(network(STATES[[square]]).numpy())
    action = rng.integers(2) if rng.random() < EXPLORATION else greedy  # 0 is left, 1 is right
    reached = square + 2 * action - 1
    memory.append((square, action, reached))
    square = rng.integers(1, 7) if PRIZES[reached] else reached

    before, actions, after = np.array([memory[i] for i in rng.integers(len(memory), size=BATCH)]).T
    learn(STATES[before], actions, PRIZES[after], STATES[after], np.float32(PRIZES[after] == 0))

print("square  drives  learned return  best possible")
for square, q in enumerate(network.predict(STATES[1:-1]), start=1):
    best = max(4 * GAMMA ** (square - 1), 10 * GAMMA ** (6 - square))
    print(f"{square:6}  {('left', 'right')[q.argmax()]:6}  {q.max():14.2f}  {best:13.2f}")
