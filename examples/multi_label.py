"""Three yes/no questions about one image: three networks, or one with three sigmoid outputs."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, nn

tn.random.set_seed(0)
X, digit = datasets.digits()
questions = {"is even": digit % 2 == 0, "is 5 or more": digit >= 5}
questions["has a loop"] = np.isin(digit, [0, 6, 8, 9])
(X, Y), _, (X_test, Y_test) = diagnose.split(X, np.column_stack([*questions.values()]), cv=0)


def trained(labels):
    model = nn.MLP([400, 25, 15, labels.shape[1]], output_activation="sigmoid")
    model.compile(loss=nn.BinaryCrossentropy(), optimizer=nn.Adam(0.003))
    model.fit(X, labels, epochs=10, verbose=0)
    return model


three = [trained(Y[:, [column]]) for column in range(3)]
one = trained(Y)
wrong = one.predict_classes(X_test) != Y_test

print(f"{'test error':<14}{'three networks':>16}{'one network':>14}")
for column, (question, model) in enumerate(zip(questions, three, strict=True)):
    alone = diagnose.error(model, X_test, Y_test[:, column])
    print(f"{question:<14}{alone:>16.1%}{wrong[:, column].mean():>14.1%}")
print(f"{'weights':<14}{sum(m.count_params() for m in three):>16,}{one.count_params():>14,}")
