"""Programs that run on TensorFlow and on `tinygrad_nn.tf` alike.

scripts/record_tensorflow.py keeps what TensorFlow makes of them. Blank lines part the programs, and
the last line of each is its result.
"""

import numpy as np

SETUP = """
A = np.array([[1.0, -2.0, 3.0], [0.5, 0.5, -1.0]])
a, n = tf.constant(A, tf.float32), tf.constant([[3, 1, 3], [0, 2, 1]])
x, w = tf.Variable(3.0), tf.Variable([1.0, -2.0])
"""

FUNCTIONS = """
tf.constant(1.5), tf.constant([1, 2]), tf.constant([1, 2.5]), tf.constant(True), tf.constant(2**40)
tf.constant(A), tf.constant(np.arange(2)), tf.constant(0.1, tf.float64), tf.constant([], tf.float32)
tf.constant(1.0, shape=(2,)), tf.constant([1, 2, 3, 4], shape=(2, 2), name="c")
tf.constant(1.5, tf.int32)
tf.convert_to_tensor(A, dtype=tf.float32), tf.convert_to_tensor([x, 2.0]), tf.convert_to_tensor(w)
tf.convert_to_tensor([A[0], A[1]]), tf.convert_to_tensor([True, False])
tf.cast(A, tf.int32), tf.cast(n, tf.float32), tf.cast(a > 0, "float64"), tf.cast(0.1, tf.float64)
tf.zeros(2), tf.ones((1, 2), tf.int32), tf.zeros(tf.shape(a)), tf.ones([tf.shape(a)[0], 1])
tf.range(3), tf.range(1, 7, 2), tf.range(2.0), tf.range(0, 1, 0.25), tf.range(tf.shape(a)[0])
tf.range(2, dtype=tf.float64), tf.range(a.shape[1]), tf.range(0)
tf.shape(a), tf.shape(x), tf.shape(A)[1], a[:, tf.newaxis]
tf.reshape(a, [-1]), tf.reshape(A, (3, 2)), tf.reshape(n, [tf.shape(n)[1], -1])
tf.transpose(A), tf.transpose(a[None], perm=[0, 2, 1]), tf.expand_dims(n, -1)
tf.squeeze(a[None, :1]), tf.squeeze(a[None, :1], axis=[1])
tf.reduce_sum(A), tf.reduce_sum(a, axis=1), tf.reduce_sum(n, [0, 1], keepdims=True)
tf.reduce_mean(a, 0), tf.reduce_mean(n), tf.reduce_mean([1.0, 2.0]), tf.reduce_sum([x, x])
tf.reduce_max(a, axis=-1), tf.reduce_min(n, axis=0), tf.math.reduce_max(A)
tf.add(1, 2), tf.add(a, 1), tf.add(a, A), tf.subtract(n, 1), tf.multiply(tf.constant(A), 0.1)
tf.divide(a, 2), tf.divide(n, 2), tf.pow(a, 2), tf.maximum(a, 0), tf.minimum(n, 1), tf.equal(n, 3)
tf.abs(n), tf.exp(1.0), tf.math.log(A**2), tf.sqrt(x), tf.square([1, 2])
tf.sigmoid(x), tf.tanh(a), tf.nn.softmax(w), tf.nn.relu(A), tf.math.sigmoid(A)
tf.matmul(a, A.T), tf.linalg.matmul(A, A, transpose_b=True), tf.matmul(n, n, transpose_a=True)
tf.linalg.l2_normalize(a, axis=1), tf.math.l2_normalize(A), tf.nn.l2_normalize([0.0, 0.0])
tf.argmax(a), tf.argmax(A, axis=1), tf.argmax(n, -1), tf.argmax([1, 5, 2])
tf.argsort(A), tf.argsort(n, direction="DESCENDING"), tf.argsort(a, 0, "DESCENDING")
tf.argsort(a, direction="DOWN")
tf.one_hot([0, 2, -1], 3), tf.one_hot(1, depth=2), tf.one_hot(n, 4, dtype=tf.int32)
tf.stack([tf.range(2), tf.cast(w, tf.int32)], axis=1), tf.stack([x, 1.0]), tf.stack([1, 2])
tf.concat([a, a], axis=0), tf.concat([w, [5.0]], 0), tf.concat([n, n], -1)
tf.gather_nd(a, [[0, 2], [1, 0]]), tf.gather_nd(A, [[1]]), tf.gather_nd(n, tf.constant([1, 1]))
tf.random.normal([2], 5, 0), tf.random.normal((), stddev=0, dtype=tf.float64)
tf.random.uniform(tf.shape(w), 2, 2), tf.random.uniform([3], -2, -1, tf.int32)
n * 2, n / 2, a * 2, a**2, x * w, -w, w > 0
tf.Variable(1), tf.Variable(A), tf.Variable(a), tf.Variable(0.1, dtype=tf.float64)
w.assign([5, 6]) + 0, w.assign_add([1, 1]) + 0, w.assign_sub(tf.ones(2)) + 0, x.assign_add(2) + 0
tf.Variable(1).assign_add(2), tf.Variable(1.0, trainable=False).trainable, x.trainable
tf.Variable(1).assign(1.5)
w.assign([1.0, 2.0, 3.0])
float(x * 2), np.asarray(w), np.array([w * x, w]), int(x), f"{x * 2:0.2f}" == "6.00"
"""

TAPES = """
w[0].assign(7.0)
w

x += 1
x

with tf.GradientTape() as t:
    y = x * w**2
t.gradient(y, {"x": x, "others": [w, tf.Variable(1.0), a, n]})

with tf.GradientTape() as t:
    y, z = x * w, x**2
float(z), np.asarray(y), t.gradient([y, z], [x, w]), float(z + 1)

before = x * x
with tf.GradientTape() as t:
    y = before * x
t.gradient(y, [x, before])

dense = tf.keras.layers.Dense(1, kernel_initializer="ones")
before = dense(a)
with tf.GradientTape(persistent=True) as t:
    t.watch(before)
    y, z = before**2, before * dense(a)
after = y * dense(a)
sources = [before, *dense.trainable_weights]
t.gradient(y, sources), t.gradient(z, sources), t.gradient(after, sources)

with tf.GradientTape() as t:
    early = a * a
    t.watch([a, n])
    y = early * a
t.gradient(y, [a, n]), np.asarray(a * 2)

with tf.GradientTape() as t:
    early = x * a
    t.watch(a)
    y = early * a
t.gradient(y, [a, x])

frozen = tf.Variable(2.0, trainable=False)
with tf.GradientTape() as t:
    y = frozen * x
with tf.GradientTape() as u:
    u.watch(frozen)
    z = frozen * x
t.gradient(y, [frozen, x]), u.gradient(z, [frozen, x]), frozen.trainable

with tf.GradientTape(watch_accessed_variables=False) as t:
    t.watch(w)
    h = x * 2
    y = h * w
t.gradient(y, [x, h, w])

with tf.GradientTape() as t:
    h = x * x
    y = h * h + x
t.gradient(y, [h, x, y])

with tf.GradientTape() as t:
    y = x * 2
t.gradient(x, [x, w])

with tf.GradientTape() as t:
    y = x * 2
t.gradient(y, x)
t.gradient(y, x)

with tf.GradientTape() as t:
    y = x * 2
t.gradient(y, A)

with tf.GradientTape() as t:
    t.watch(A)
x

with tf.GradientTape() as outer:
    with tf.GradientTape() as middle:
        with tf.GradientTape() as inner:
            y = x**4
        first = inner.gradient(y, x)
    second = middle.gradient(first, x)
outer.gradient(second, x), float(second), float(first)

with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        inner.watch(a)
        y = tf.tanh(a * x)
    penalty = tf.reduce_sum(inner.gradient(y, a) ** 2)
outer.gradient(penalty, [x, a])

with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        y = x * x
    z = y * x
    late = inner.gradient(z, x)
late, outer.gradient(z, x)

with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        y = 2 * x
    slope = inner.gradient(y, x)
slope, outer.gradient(slope, x)

with tf.GradientTape() as t, tf.GradientTape() as u:
    h = x * w
    y, z = h**2, h**3
t.gradient(y, x), u.gradient(z, w)

with tf.GradientTape(persistent=True) as t:
    slope = t.gradient(x**3, x)
t.gradient(slope, x), t.gradient(slope, x)

with tf.GradientTape() as t:
    slope = t.gradient(x**3, x)
slope

t = tf.GradientTape()
with t:
    t.watch(a)
    y = x * a
between = y * x
with t:
    z = y * a + between
t.gradient(z, [x, a])

with tf.GradientTape() as t:
    y = x * x
    x.assign(10.0)
    z = y * x
t.gradient(z, x)

with tf.GradientTape() as t:
    y = tf.stop_gradient(x) * x + tf.cast(tf.cast(x, tf.int32), tf.float32)
    y += tf.cast(tf.reduce_sum(tf.cast(w, tf.float64)), tf.float32)
t.gradient(y, [x, w])

with tf.GradientTape() as t:
    t.watch(a)
    unit = tf.linalg.l2_normalize(a, axis=1)
    y = tf.gather_nd(unit, [[0, 2], [1, 0]]) * tf.reduce_max(a, axis=1) * w
t.gradient(y, [a, w])

@tf.function(reduce_retracing=True)
def slope(z, power):
    with tf.GradientTape() as t:
        t.watch(z)
        y = z**power
    x.assign_add(1.0)
    return t.gradient(y, z)
[slope(A + step, 2) for step in range(3)], x

cube = tf.function(lambda z: z**3)
cube(x), cube(x)
with tf.GradientTape() as t:
    y = cube(x) * x
t.gradient(y, x)

optimizer = tf.keras.optimizers.Adam(learning_rate=0.1)
for _ in range(3):
    with tf.GradientTape() as t:
        y = tf.reduce_sum((x * w - 1) ** 2)
    optimizer.apply_gradients(zip(t.gradient(y, [x, w]), [x, w]))
x, w

tf.keras.optimizers.SGD(0.5).apply_gradients([(np.array([1.0, 2.0]), w), (2, x)])
x, w

tf.keras.optimizers.SGD(0.5).apply_gradients([([1, 2], w), (None, x)])
x, w

tf.keras.optimizers.SGD(0.5).apply_gradients([(tf.ones((2, 2)), w)])
w
"""

PROGRAMS = FUNCTIONS.strip().split("\n") + TAPES.strip().split("\n\n")


def described(result):
    if isinstance(result, dict):
        return described(list(result.values()))
    if isinstance(result, list | tuple):
        return [part for item in result for part in described(item)]
    if result is None:
        return [None]
    array = np.asarray(result.numpy() if hasattr(result, "numpy") else result)
    kind = "Tensor" if hasattr(result, "numpy") else "plain"
    return [[f"{kind} {array.dtype} {array.shape}", array.ravel().tolist()]]


def run(program, tf):
    names = {"np": np, "tf": tf}
    steps, _, last = program.rpartition("\n")
    exec(SETUP + steps, names)
    return described(eval(last, names))
