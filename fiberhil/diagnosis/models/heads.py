"""Classical classifiers, which scikit-learn fits and which are then kept and applied as plain arrays.

scikit-learn's own objects change between its releases, and a bad index in one can crash the process. Arrays open in
every release, and NumPy checks each index. Each `export_` function turns a fitted estimator into arrays, and `APPLY`
gives the function that turns those into probabilities.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fiberhil.core.errors import FiberhilError
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Weights, in_pieces

_MAX_DEPTH = 256  # deeper than the settings allow any tree to be
# Samples are taken in pieces, so that no intermediate table has more than this many numbers.
_PIECE_NUMBERS = 2**22
_PIECE_NODES = 2**17  # walking the trees is fastest while the table of nodes fits in the processor's cache
_SAME_PROBABILITY = 1e-4  # the leaves of boosted trees are kept in single precision


def softmax(scores: Array) -> Array:
    """Turn (samples, classes) scores into probabilities. A single column is the log odds of the second of two classes."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _squared_distances(x: Array, points: Array) -> Array:
    return (x**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * x @ points.T


def leaves(trees: Weights, x: Array) -> Array:
    """Return the node at which each sample ends in each tree, as (samples, trees).

    All samples go down all trees together, a level at a time. A leaf's children are the leaf itself, so the walk is
    over when no sample moves.
    """
    # The samples are read as one flat array, in which a feature out of range would be another sample's.
    if trees["feature"].min() < 0 or trees["feature"].max() >= x.shape[1]:
        raise IndexError("a tree splits on a feature that the samples lack")
    x = np.ascontiguousarray(x)
    row_starts = x.shape[1] * np.arange(len(x))[:, None]
    nodes = np.tile(trees["roots"], (len(x), 1))
    for _ in range(_MAX_DEPTH):
        values = x.take(row_starts + trees["feature"].take(nodes))
        goes_right = values > trees["threshold"].take(nodes)
        children = trees["children"].take(2 * nodes + goes_right)
        if np.array_equal(children, nodes):
            return nodes
        nodes = children
    raise ValueError("a tree has no end")


def _tree_arrays(is_leaf: Array, feature: Array, threshold: Array, children: Array, roots: Array) -> Weights:
    own_numbers = np.arange(len(is_leaf))[:, None]
    return {
        "roots": roots.astype(np.int32),
        "feature": np.where(is_leaf, 0, feature).astype(np.int32),
        "threshold": np.array(threshold, float),
        "children": np.where(is_leaf[:, None], own_numbers, children).astype(np.int32),
    }


def export_tree(estimator: Any) -> Weights:
    tree = estimator.tree_
    children = np.column_stack([tree.children_left, tree.children_right])
    arrays = _tree_arrays(tree.children_left < 0, tree.feature, tree.threshold, children, roots=np.zeros(1))
    class_weights = tree.value[:, 0]
    arrays["shares"] = class_weights / class_weights.sum(axis=1, keepdims=True)
    return arrays


def _tree(weights: Weights, x: Array) -> Array:
    leaf = leaves(weights, x.astype(np.float32))[:, 0]  # scikit-learn's trees compare in single precision
    return weights["shares"][leaf]


def export_boosting(estimator: Any, rounds: int, x: Array) -> Weights:
    """Export the first `rounds` of boosted trees.

    scikit-learn has no public way to those trees. So the arrays are checked against its own answers for the rows `x`.
    """
    import sklearn

    with suppress(AttributeError, LookupError, TypeError, ValueError):
        weights = _boosted_trees(estimator, rounds)
        expected = next(itertools.islice(estimator.staged_predict_proba(x), rounds - 1, None))
        if np.allclose(_boosting(weights, x), expected, rtol=0, atol=_SAME_PROBABILITY):
            return weights
    raise FiberhilError(
        f"scikit-learn {sklearn.__version__} keeps boosted trees in a way that fiberhil cannot read; "
        "install the version that fiberhil's constraints.txt names"
    )


def _boosted_trees(estimator: Any, rounds: int) -> Weights:
    trees = []
    for predictors_of_round in estimator._predictors[:rounds]:
        trees += [predictor.nodes for predictor in predictors_of_round]
    sizes = [len(tree) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    nodes = np.concatenate(trees)
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]

    is_leaf = nodes["is_leaf"].astype(bool)
    arrays = _tree_arrays(is_leaf, nodes["feature_idx"], nodes["num_threshold"], children, roots)
    arrays["value"] = nodes["value"].astype(np.float32)
    arrays["baseline"] = estimator._baseline_prediction.ravel()
    return arrays


def _boosting(weights: Weights, x: Array) -> Array:
    def scores(rows: Array) -> Array:
        leaf_values = weights["value"][leaves(weights, rows)]
        by_round = leaf_values.reshape(len(rows), -1, len(weights["baseline"]))
        return weights["baseline"] + by_round.sum(axis=1, dtype=float)

    return softmax(in_pieces(scores, x, _PIECE_NODES // len(weights["roots"]) + 1))


def export_logistic(estimator: Any) -> Weights:
    return {"slopes": estimator.coef_, "intercepts": estimator.intercept_}


def _logistic(weights: Weights, x: Array) -> Array:
    return softmax(x @ weights["slopes"].T + weights["intercepts"])


def export_bayes(estimator: Any) -> Weights:
    return {"means": estimator.theta_, "variances": estimator.var_, "priors": estimator.class_prior_}


def _bayes(weights: Weights, x: Array) -> Array:
    deviance = (x[:, None] - weights["means"]) ** 2 / weights["variances"] + np.log(weights["variances"])
    return softmax(np.log(weights["priors"]) - deviance.sum(axis=2) / 2)


def export_svms(machines: list[Any], gamma: float) -> Weights:
    """Export binary RBF machines, each of one class against the rest. `svm_margins` applies them."""
    vector_counts = [len(machine.support_) for machine in machines]
    is_of_machine = np.repeat(np.eye(len(machines)), vector_counts, axis=0)
    duals = np.concatenate([machine.dual_coef_[0] for machine in machines])
    return {
        "vectors": np.concatenate([machine.support_vectors_ for machine in machines]),
        "duals": is_of_machine * duals[:, None],
        "biases": np.concatenate([machine.intercept_ for machine in machines]),
        "gamma": np.array([gamma]),
    }


def svm_margins(weights: Weights, x: Array) -> Array:
    """Return each machine's decision value for each sample."""

    def margins(rows: Array) -> Array:
        kernel = np.exp(-weights["gamma"] * _squared_distances(rows, weights["vectors"]))
        return kernel @ weights["duals"] + weights["biases"]

    return in_pieces(margins, x, _PIECE_NUMBERS // len(weights["vectors"]) + 1)


def _svm(weights: Weights, x: Array) -> Array:
    return _logistic(weights, svm_margins(weights, x))


def export_neighbors(x: Array, y: Array, neighbors: int) -> Weights:
    """k nearest neighbors needs no fitting, and keeps the training rows themselves."""
    return {
        "points": x,
        "members": np.eye(y.max() + 1, dtype=np.uint8)[y],
        "k": np.array([min(neighbors, len(y))]),
    }


def _knn(weights: Weights, x: Array) -> Array:
    neighbors = weights["k"][0]

    def votes(rows: Array) -> Array:
        by_distance = np.argpartition(_squared_distances(rows, weights["points"]), neighbors - 1, axis=1)
        return weights["members"][by_distance[:, :neighbors]].mean(axis=1)

    return in_pieces(votes, x, _PIECE_NUMBERS // len(weights["points"]) + 1)


# Each gives the probabilities of the classes that it was fitted on, in their order.
APPLY: dict[str, Callable[[Weights, Array], Array]] = {
    "svm": _svm,
    "tree": _tree,
    "knn": _knn,
    "logistic": _logistic,
    "bayes": _bayes,
    "boosting": _boosting,
}
