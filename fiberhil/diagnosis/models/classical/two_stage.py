"""The two-stage attack detector. Stage 1 tells normal windows from attacks, and stage 2 names the attack.

The probability of an attack's class is stage 1's probability of an attack times stage 2's of that class.
"""

from typing import Annotated, Any

import numpy as np

from fiberhil.core.config import Config, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.contents import WINDOWS
from fiberhil.diagnosis.models import heads, register
from fiberhil.diagnosis.models.base import Model, Run, Weights
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tabular import ClassicalModel

_SMOTE_NEIGHBORS = 5  # as in imbalanced-learn's default
_CALIBRATION_EVERY = 5  # every fifth training row is held back, to turn an SVM's margins into probabilities
_LOGISTIC_ITERATIONS = 2000
# What `--tune` searches for each classifier.
_SEARCH: dict[str, dict[str, Any]] = {
    "svm": {"c": (0.1, 1000.0), "gamma": (1e-3, 1.0)},
    "tree": {"max_depth": [4, 6, 8, 12, 16, 24], "min_leaf": [1, 5, 20, 50]},
    "knn": {"neighbors": [1, 3, 5, 9, 15, 25, 51]},
    "logistic": {"c": (1e-3, 1000.0)},
    "bayes": {"smoothing": (1e-12, 1.0)},
}


@register(
    "two-stage-svm", "detects, then names an attack: RBF SVM, with PCA in stage 2", (WINDOWS,), head="svm"
)
@register("two-stage-tree", "detects, then names an attack: decision tree", (WINDOWS,), head="tree")
@register("two-stage-knn", "detects, then names an attack: k nearest neighbors", (WINDOWS,), head="knn")
@register(
    "two-stage-logistic", "detects, then names an attack: logistic regression", (WINDOWS,), head="logistic"
)
@register("two-stage-bayes", "detects, then names an attack: naive Bayes", (WINDOWS,), head="bayes")
class TwoStage(Config):
    """The paper says that it tuned each classifier, but not to what; these values are ours."""

    head: Annotated[str, named("head", _SEARCH)]
    snr: bool = True
    smote: bool = True
    pca_variance: Annotated[float, within(0.01, 1)] = 0.95  # the SVM's second stage only; 1 for no PCA
    c: Annotated[float, within(1e-6, 1e6)] = 10.0
    gamma: Annotated[float, within(1e-6, 1e3)] | None = None  # left out, 1 over the total variance
    max_depth: Annotated[int, within(1, 200)] = 12
    min_leaf: Annotated[int, within(1, 10_000)] = 5
    neighbors: Annotated[int, within(1, 1000)] = 5
    smoothing: Annotated[float, within(1e-15, 10)] = 1e-9
    max_samples: Annotated[int, within(10, 10**8)] = 100_000  # an SVM's time grows as the square

    @property
    def search(self) -> dict[str, Any]:
        return _SEARCH[self.head]

    def build(self, name: str, signature: Signature) -> Model:
        if "normal" not in signature.classes:
            raise InputError(f"{name} needs the class normal")
        return TwoStageModel(name, signature, self)


class TwoStageModel(ClassicalModel):
    settings: TwoStage

    def embedding(self, block: Block) -> Array:
        return self.flattened(block, self.settings.snr)

    def fit(self, train: Samples | StreamedSamples, validation: Samples, run: Run) -> None:
        train = train.at_most(self.settings.max_samples, run.seed)
        is_attack = train.y != self.signature.classes.index("normal")
        if is_attack.all() or not is_attack.any():
            raise InputError(f"{self.name} needs both normal windows and attacks to train on")
        seed = run.seed % 2**32

        table = self.table(train)
        deviation = table.std(axis=0)
        weights = {"mean": table.mean(axis=0), "scale": np.where(deviation > 0, deviation, 1.0)}
        x = _standardized(table, weights)
        weights |= _with_prefix("detect.", self._fit_stage(x, is_attack.astype(int), seed))

        attack_classes, attack_y = np.unique(train.y[is_attack], return_inverse=True)
        weights["attacks"] = attack_classes
        weights |= self._fit_projection(x[is_attack])
        if len(attack_classes) > 1:
            weights |= _with_prefix(
                "name.", self._fit_stage(_projected(x[is_attack], weights), attack_y, seed)
            )
        self.load(weights)

    def _fit_projection(self, x: Array) -> Weights:
        """As in the paper, only the SVM's second stage works on principal components."""
        if self.settings.head != "svm" or self.settings.pca_variance == 1:
            return {"center": np.zeros(x.shape[1]), "axes": np.eye(x.shape[1])}
        from sklearn.decomposition import PCA

        pca = PCA(self.settings.pca_variance, svd_solver="full").fit(x)
        return {"center": pca.mean_, "axes": pca.components_.T}

    def _balanced(self, x: Array, y: Array, seed: int) -> tuple[Array, Array]:
        from imblearn.over_sampling import SMOTE

        neighbors = min(_SMOTE_NEIGHBORS, np.bincount(y).min() - 1)
        if not (self.settings.smote and neighbors):
            return x, y
        return SMOTE(k_neighbors=neighbors, random_state=seed).fit_resample(x, y)

    def _fit_stage(self, x: Array, y: Array, seed: int) -> Weights:
        from sklearn.linear_model import LogisticRegression
        from sklearn.naive_bayes import GaussianNB
        from sklearn.tree import DecisionTreeClassifier

        settings = self.settings
        if settings.head == "svm":
            return self._fit_svm(x, y, seed)
        x, y = self._balanced(x, y, seed)
        if settings.head == "knn":
            return heads.export_neighbors(x, y, settings.neighbors)
        if settings.head == "tree":
            tree = DecisionTreeClassifier(
                max_depth=settings.max_depth, min_samples_leaf=settings.min_leaf, random_state=seed
            )
            return heads.export_tree(tree.fit(x, y))
        if settings.head == "logistic":
            logistic = LogisticRegression(C=settings.c, max_iter=_LOGISTIC_ITERATIONS)
            return heads.export_logistic(logistic.fit(x, y))
        return heads.export_bayes(GaussianNB(var_smoothing=settings.smoothing).fit(x, y))

    def _fit_svm(self, x: Array, y: Array, seed: int) -> Weights:
        """A logistic regression turns the margins into probabilities, on rows that neither SMOTE nor the SVM has seen."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.svm import SVC

        if np.bincount(y).min() < 2:
            raise InputError(f"{self.name} needs at least two training windows of each class")
        is_held_back = _held_back_rows(y, seed)
        balanced_x, balanced_y = self._balanced(x[~is_held_back], y[~is_held_back], seed)
        gamma = self.settings.gamma or 1 / max(balanced_x.var(axis=0).sum(), 1e-9)

        class_count = y.max() + 1
        first_class = 1 if class_count == 2 else 0  # one machine tells two classes apart
        machines = []
        for label in range(first_class, class_count):
            machines.append(SVC(C=self.settings.c, gamma=gamma).fit(balanced_x, balanced_y == label))
        weights = heads.export_svms(machines, gamma)

        class_weight = "balanced" if self.settings.smote else None
        calibration = LogisticRegression(class_weight=class_weight, max_iter=_LOGISTIC_ITERATIONS)
        calibration.fit(heads.svm_margins(weights, x[is_held_back]), y[is_held_back])
        return weights | heads.export_logistic(calibration)

    def _stage_probabilities(self, prefix: str, x: Array) -> Array:
        stage = {}
        for key, array in self.weights().items():
            if key.startswith(prefix):
                stage[key.removeprefix(prefix)] = array
        if not stage:  # with only one kind of attack, there is no second stage
            return np.ones((len(x), 1))
        return heads.APPLY[self.settings.head](stage, x)

    def probabilities(self, block: Block) -> Array:
        weights = self.weights()
        x = _standardized(self.embedding(block), weights)
        of_normal, of_an_attack = self._stage_probabilities("detect.", x).T
        of_each_attack = self._stage_probabilities("name.", _projected(x, weights))

        probabilities = np.zeros((len(x), len(self.signature.classes)))
        probabilities[:, self.signature.classes.index("normal")] = of_normal
        probabilities[:, weights["attacks"]] = of_an_attack[:, None] * of_each_attack
        return probabilities


def _standardized(table: Array, weights: Weights) -> Array:
    return (table - weights["mean"]) / weights["scale"]


def _projected(x: Array, weights: Weights) -> Array:
    return (x - weights["center"]) @ weights["axes"]


def _with_prefix(prefix: str, weights: Weights) -> Weights:
    return {prefix + key: array for key, array in weights.items()}


def _held_back_rows(y: Array, seed: int) -> Array:
    """Mark the same share of each class's rows, at random."""
    rng = np.random.default_rng(seed)
    is_held_back = np.zeros(len(y), bool)
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        is_held_back[rows[::_CALIBRATION_EVERY]] = True
    return is_held_back
