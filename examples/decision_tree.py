"""A decision tree, worked step by step: ask whichever question removes the most entropy.

We find the first question for twelve made-up melons by hand, then let the library grow the rest.
"""

import numpy as np

from tinygrad_nn import trees

rind, hollow, kg, ripe = map(
    np.array,
    zip(
        ("dull", 1, 5.5, "ripe"),
        ("dull", 1, 4.0, "ripe"),
        ("dull", 0, 6.5, "ripe"),
        ("dull", 0, 3.0, "unripe"),
        ("waxy", 1, 6.0, "ripe"),
        ("waxy", 1, 3.5, "ripe"),
        ("waxy", 0, 4.5, "unripe"),
        ("waxy", 0, 5.0, "unripe"),
        ("shiny", 1, 4.5, "ripe"),
        ("shiny", 1, 2.5, "unripe"),
        ("shiny", 0, 5.5, "unripe"),
        ("shiny", 0, 3.5, "unripe"),
        strict=True,
    ),
)

print("1. Entropy measures how mixed the labels are.")
share = np.mean(ripe == "ripe")
print(f"   {share:.0%} of the melons are ripe, so H = {trees.binary_entropy(share):.4f} bits.")

print("\n2. A question's gain is the entropy that it removes. Does the melon sound hollow?")
yes, no = ripe[hollow == 1], ripe[hollow == 0]
gain = trees.information_gain(ripe, hollow == 1)
print(
    f"   {trees.entropy(ripe):.4f} - ({len(yes)}/{len(ripe)} * {trees.entropy(yes):.4f}"
    f" + {len(no)}/{len(ripe)} * {trees.entropy(no):.4f}) = {gain:.4f}"
)

print("\n3. One-hot coding turns three kinds of rind into three yes-or-no questions.")
for kind, column in zip(np.unique(rind), trees.one_hot(rind).T, strict=True):
    print(f"   rind = {kind:5}  {column}  gain {trees.information_gain(ripe, column):.4f}")

print("\n4. A number offers a threshold between each two neighbouring values.")
weights = np.unique(kg)
for threshold in (weights[:-1] + weights[1:]) / 2:
    print(f"   kg <= {threshold}  gain {trees.information_gain(ripe, kg <= threshold):.4f}")

print("\n5. The library finds the same gains, and takes the highest.")
melons = {"rind": rind, "hollow": hollow, "kg": kg}
tree = trees.DecisionTreeClassifier().fit(melons, ripe)
print(tree.root)

print("\n6. It does the same on each side, until a stopping rule applies.")
print(tree)

print("\n7. Those last questions each explain one melon. Stopping early guards against that.")
print(trees.DecisionTreeClassifier(min_impurity_split=0.7).fit(melons, ripe))

melon = {"rind": "waxy", "hollow": 1, "kg": 5.0}
print(f"\n8. A new melon, {melon}, is predicted to be {tree.predict(melon)[0]}.")
