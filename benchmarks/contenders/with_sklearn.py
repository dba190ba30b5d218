"""scikit-learn's network and its entropy tree."""

import warnings

import workloads
from sklearn.exceptions import ConvergenceWarning

warnings.simplefilter("ignore", ConvergenceWarning)


def _fitting(sizes, X, y, batch, epochs):
    from sklearn.neural_network import MLPClassifier

    options = {"batch_size": batch, "max_iter": epochs, "n_iter_no_change": epochs, "alpha": 0}
    return lambda: MLPClassifier(sizes[1:-1], random_state=0, **options).fit(X, y).loss_


def digits():
    return _fitting([400, 25, 15, 10], *workloads.saved_digits(20), 32, 40)


def fit_dense(sizes, batch, rows, epochs):
    return _fitting(sizes, *workloads.classes(sizes, rows), batch, epochs)


def fit_tree(rows, yes_no):
    from sklearn.tree import DecisionTreeClassifier

    X, y = workloads.tree_rows(rows, yes_no)
    return lambda: DecisionTreeClassifier(criterion="entropy").fit(X, y).get_n_leaves()


def predict_tree(rows, yes_no):
    from sklearn.tree import DecisionTreeClassifier

    X, y = workloads.tree_rows(rows, yes_no)
    tree = DecisionTreeClassifier(criterion="entropy").fit(X, y)
    return lambda: [tree.predict(X) for _ in range(5)][-1].mean()
