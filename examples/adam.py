"""Gradient descent has one learning rate. Adam finds a step size for each parameter.

The cost is a narrow valley: steep across w, and almost flat along b. A rate that is safe for w
makes b crawl. A parameter's effective rate is how far it moved, divided by its gradient.
"""

from tinygrad_nn import Tensor, nn

for optimizer_class, rate in ((nn.SGD, 0.019), (nn.Adam, 0.3)):
    w, b = Tensor(1.0), Tensor(10.0)
    optimizer = optimizer_class(rate, params=[w, b])
    print(f"\n{optimizer_class.__name__}, learning rate {rate}")
    print(f"{'step':>4}{'cost':>10}{'w':>9}{'b':>9}{'rate of w':>12}{'rate of b':>12}")
    for step in range(1, 101):
        cost = 50 * w**2 + 0.05 * b**2
        cost.backward()
        before = w.item(), b.item()
        optimizer.step()
        if step in (1, 2, 5, 10, 20, 50, 100):
            rates = [abs((p.item() - old) / p.grad) for p, old in zip((w, b), before, strict=True)]
            print(f"{step:>4}{cost:>10.4f}{w:>9.3f}{b:>9.3f}{rates[0]:>12.4f}{rates[1]:>12.4f}")

print("\nAdam gives b, whose gradient is small and steady, a far higher rate than w.")
