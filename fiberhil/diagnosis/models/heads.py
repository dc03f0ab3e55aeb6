"""Classical classifiers: fitted by scikit-learn, then kept and applied as plain arrays.

Its own objects change between releases, and a bad index in one can crash the process. Arrays open in
every release, and NumPy checks each index.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fiberhil.core.errors import FiberhilError
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Weights, in_pieces

_MAX_DEPTH = 256
_PIECE_NUMBERS = 2**22
_SAME_PROBABILITY = 1e-4  # leaves are kept in single precision


def softmax(scores: Array) -> Array:
    """One column of scores is the log odds of the second of two classes."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _squared_distances(x: Array, points: Array) -> Array:
    return (x**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * x @ points.T


def leaves(trees: Weights, x: Array) -> Array:
    """Return the node at which each sample ends in each tree. A leaf's children are itself."""
    # The samples are read as one flat array, in which a wrong feature would be another sample's.
    if trees["feature"].min() < 0 or trees["feature"].max() >= x.shape[1]:
        raise IndexError("a tree splits on a feature that the samples lack")
    nodes, rows = np.tile(trees["roots"], (len(x), 1)), x.shape[1] * np.arange(len(x))[:, None]
    x, children = np.ascontiguousarray(x), trees["children"]
    for _ in range(_MAX_DEPTH):
        right = x.take(rows + trees["feature"].take(nodes)) > trees["threshold"].take(nodes)
        nodes, before = children.take(2 * nodes + right), nodes
        if np.array_equal(nodes, before):
            return nodes
    raise ValueError("a tree has no end")


def _tree_arrays(is_leaf: Array, feature: Array, threshold: Array, children: Array, roots: Array) -> Weights:
    children = np.where(is_leaf[:, None], np.arange(len(is_leaf))[:, None], children)
    return {
        "roots": roots.astype(np.int32),
        "feature": np.where(is_leaf, 0, feature).astype(np.int32),
        "threshold": np.array(threshold, float),
        "children": children.astype(np.int32),
    }


def export_tree(estimator: Any) -> Weights:
    tree = estimator.tree_
    children = np.column_stack([tree.children_left, tree.children_right])
    shares = tree.value[:, 0] / tree.value[:, 0].sum(axis=1, keepdims=True)
    return _tree_arrays(tree.children_left < 0, tree.feature, tree.threshold, children, np.zeros(1)) | {
        "shares": shares
    }


def export_boosting(estimator: Any, rounds: int, x: Array) -> Weights:
    """scikit-learn has no public way to its boosted trees, so what is read must give its own answers for `x`."""
    import sklearn

    with suppress(AttributeError, LookupError, TypeError, ValueError):
        weights = _boosted_trees(estimator, rounds)
        theirs = next(itertools.islice(estimator.staged_predict_proba(x), rounds - 1, None))
        if np.allclose(_boosting(weights, x), theirs, rtol=0, atol=_SAME_PROBABILITY):
            return weights
    raise FiberhilError(
        f"scikit-learn {sklearn.__version__} keeps boosted trees in a way that fiberhil cannot read; "
        "install the version that fiberhil's constraints.txt names"
    )


def _boosted_trees(estimator: Any, rounds: int) -> Weights:
    trees = [predictor.nodes for round_ in estimator._predictors[:rounds] for predictor in round_]
    sizes = [len(tree) for tree in trees]
    nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]])
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
    arrays = _tree_arrays(
        nodes["is_leaf"].astype(bool), nodes["feature_idx"], nodes["num_threshold"], children, roots
    )
    return arrays | {
        "value": nodes["value"].astype(np.float32),
        "baseline": estimator._baseline_prediction.ravel(),
    }


def export_logistic(estimator: Any) -> Weights:
    return {"slopes": estimator.coef_, "intercepts": estimator.intercept_}


def export_bayes(estimator: Any) -> Weights:
    return {"means": estimator.theta_, "variances": estimator.var_, "priors": estimator.class_prior_}


def export_svms(machines: list[Any], gamma: float) -> Weights:
    """Binary RBF machines, each of one class against the rest. `svm_margins` applies them."""
    owners = np.repeat(np.eye(len(machines)), [len(machine.support_) for machine in machines], axis=0)
    return {
        "vectors": np.concatenate([machine.support_vectors_ for machine in machines]),
        "duals": owners * np.concatenate([machine.dual_coef_[0] for machine in machines])[:, None],
        "biases": np.concatenate([machine.intercept_ for machine in machines]),
        "gamma": np.array([gamma]),
    }


def svm_margins(weights: Weights, x: Array) -> Array:
    def margins(rows: Array) -> Array:
        return (
            np.exp(-weights["gamma"] * _squared_distances(rows, weights["vectors"])) @ weights["duals"]
            + weights["biases"]
        )

    return in_pieces(margins, x, _PIECE_NUMBERS // len(weights["vectors"]) + 1)


def _logistic(weights: Weights, x: Array) -> Array:
    return softmax(x @ weights["slopes"].T + weights["intercepts"])


def _bayes(weights: Weights, x: Array) -> Array:
    deviance = (x[:, None] - weights["means"]) ** 2 / weights["variances"] + np.log(weights["variances"])
    return softmax(np.log(weights["priors"]) - deviance.sum(axis=2) / 2)


def _knn(weights: Weights, x: Array) -> Array:
    def votes(rows: Array) -> Array:
        nearest = np.argpartition(_squared_distances(rows, weights["points"]), weights["k"][0] - 1, axis=1)
        return weights["members"][nearest[:, : weights["k"][0]]].mean(axis=1)

    return in_pieces(votes, x, _PIECE_NUMBERS // len(weights["points"]) + 1)


def _boosting(weights: Weights, x: Array) -> Array:
    def scores(rows: Array) -> Array:
        values = weights["value"][leaves(weights, rows)].reshape(len(rows), -1, len(weights["baseline"]))
        return weights["baseline"] + values.sum(axis=1, dtype=float)

    return softmax(in_pieces(scores, x, _PIECE_NUMBERS // 32 // len(weights["roots"]) + 1))


# Each gives the probabilities of the classes that it was fitted on, in their order.
APPLY: dict[str, Callable[[Weights, Array], Array]] = {
    "svm": lambda weights, x: _logistic(weights, svm_margins(weights, x)),
    "tree": lambda weights, x: weights["shares"][leaves(weights, x.astype(np.float32))[:, 0]],
    "knn": _knn,
    "logistic": _logistic,
    "bayes": _bayes,
    "boosting": _boosting,
}
