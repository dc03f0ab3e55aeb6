"""The plots and the HTML report of an evaluation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from fiberhil.core.units import Array
from fiberhil.diagnosis.learning import metrics
from fiberhil.diagnosis.learning.evaluation import Evaluation
from fiberhil.diagnosis.learning.predictors import OurModel
from fiberhil.diagnosis.models.base import LEAST_PROBABILITY, Model
from fiberhil.reports.figures import FAULTY, HEALTHY, inline_figure
from fiberhil.reports.pages import write_page

COLORS = [*colormaps["tab10"](range(10)), "black", "#7fdbca"]
_FIGURE_SIZE_IN = (6.6, 5.4)
_ROC_POINTS = 501
# t-SNE takes several seconds for this many samples, and more would only crowd the plot.
_TSNE_SAMPLES = 1200
_FEWEST_FOR_TSNE = 5
_TSNE_PERPLEXITY = 30
# A cell of the confusion matrix is labelled from this share on, and in white from the second.
_LABELLED_PERCENT = 0.5
_DARK_PERCENT = 55


def write_report(path: Path, title: str, figures: dict[str, Any], result: Evaluation, force: bool) -> None:
    """Write the page of a classifier's evaluation. `figures` are those of `result`, with what was left out."""
    model = result.predictor.model if isinstance(result.predictor, OurModel) else None
    embedded = "what the model's last step sees" if model else "the logarithms of the model's probabilities"
    drawings: dict[str, Callable[[Axes], None]] = {
        "Confusion matrix, % of each true class": partial(draw_confusion, figures=figures),
        "ROC curves, each class against the rest": partial(_draw_roc, result=result),
        f"t-SNE of {embedded}": partial(_draw_tsne, result=result),
        "Calibration": partial(_draw_calibration, figures=figures),
    }
    if len(result.unknown_unfamiliarity):
        drawings["Known and unknown faults, by unfamiliarity"] = partial(_draw_unfamiliarity, result=result)
    if model and model.history:
        drawings["Learning curves"] = partial(draw_learning, model=model)
    if figures["by"]:
        drawings["Accuracy by condition"] = partial(_draw_conditions, figures=figures)

    images: dict[str, str] = {}
    for caption, draw in drawings.items():
        with inline_figure(_FIGURE_SIZE_IN, images, caption) as figure:
            draw(figure.subplots())
    write_page(path, "evaluation.html", force, title=title, figures=figures, images=images, model=model)


def draw_confusion(axes: Axes, figures: dict[str, Any]) -> None:
    """Draw which share of each true class was given each predicted class."""
    counts = figures["confusion"]
    names = list(figures["per_class"])
    percents = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(percents, cmap="Blues", vmin=0, vmax=100)
    for (row, column), percent in np.ndenumerate(percents):
        if percent >= _LABELLED_PERCENT:
            color = "white" if percent > _DARK_PERCENT else "black"
            axes.text(column, row, f"{percent:.0f}", ha="center", va="center", fontsize=8, color=color)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.grid(False)


def draw_detection(axes: Axes, figures: dict[str, Any]) -> None:
    """Draw a finder's recall, precision and right fiber ends, in all and under each condition."""
    rows = {"all": figures, "trivial guess": figures["trivial"]}
    for condition, table in figures["by"].items():
        for name, row in table.items():
            rows[f"{condition} {name}"] = row
    for name, marker in (("recall", "o"), ("precision", "x"), ("fiber_ends", "s")):
        shares = [row[name] for row in rows.values()]
        axes.plot(shares, list(rows), marker, label=name.replace("_", " "), fillstyle="none")
    axes.set(xlabel="Share", xlim=(-0.02, 1.02))
    axes.invert_yaxis()
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def draw_learning(axes: Axes, model: Model) -> None:
    """Draw the loss on the training and the validation samples after each epoch."""
    for key, color, label in (("loss", HEALTHY, "training"), ("validation_loss", FAULTY, "validation")):
        losses = [epoch[key] for epoch in model.history if key in epoch]
        if losses:
            axes.plot(range(1, len(losses) + 1), losses, ".-", color=color, label=label)
    axes.set(xlabel="Epoch, or boosting round", ylabel="Loss")
    axes.locator_params(axis="x", integer=True)
    axes.legend()


def _draw_diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], ":", color="0.6")


def _draw_roc(axes: Axes, result: Evaluation) -> None:
    answers = result.answers
    false_rates = np.linspace(0, 1, _ROC_POINTS)
    _draw_diagonal(axes)
    for number, name in enumerate(answers.classes):
        auc = answers.class_aucs[number]
        if np.isfinite(auc):
            is_positive = answers.is_true_class[:, number]
            true_rates = metrics.roc_curve(is_positive, answers.probabilities[:, number], false_rates)
            axes.plot(false_rates, true_rates, color=COLORS[number % len(COLORS)], label=f"{name} {auc:.3f}")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    if len(axes.lines) > 1:
        axes.legend(loc="lower right", ncols=2)


def _embedded(result: Evaluation, is_chosen: Array) -> Array:
    if isinstance(result.predictor, OurModel):
        blocks = result.samples.where(is_chosen).blocks()
        return np.concatenate([result.predictor.model.embedding(block) for block in blocks])
    return np.log(result.probabilities[is_chosen].clip(LEAST_PROBABILITY))


def _draw_tsne(axes: Axes, result: Evaluation) -> None:
    from sklearn import manifold

    axes.set(xticks=[], yticks=[])
    is_chosen = np.random.default_rng(0).permutation(len(result.y)) < _TSNE_SAMPLES
    y = result.y[is_chosen]
    points = _embedded(result, is_chosen)
    if len(np.unique(points, axis=0)) < _FEWEST_FOR_TSNE:
        axes.text(0.5, 0.5, "Too few distinct samples", ha="center")
        return

    standardized = (points - points.mean(axis=0)) / points.std(axis=0).clip(1e-6)
    perplexity = min(_TSNE_PERPLEXITY, (len(points) - 1) / 3)
    plane = manifold.TSNE(perplexity=perplexity, random_state=0).fit_transform(standardized)
    for number in np.unique(y):
        across, up = plane[y == number].T
        color = COLORS[number % len(COLORS)]
        axes.scatter(across, up, s=9, color=color, label=result.answers.classes[number])
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=2)


def _draw_calibration(axes: Axes, figures: dict[str, Any]) -> None:
    bins = figures["calibration"]
    confidence = [row["confidence"] for row in bins]
    accuracy = [row["accuracy"] for row in bins]
    areas = [10 + 600 * row["samples"] / figures["samples"] for row in bins]
    _draw_diagonal(axes)
    axes.plot(confidence, accuracy, color=HEALTHY)
    axes.scatter(confidence, accuracy, s=areas, color=HEALTHY)
    axes.set(
        xlabel="Probability of the predicted class (area: share of samples)", ylabel="Share that is right"
    )


def _draw_unfamiliarity(axes: Axes, result: Evaluation) -> None:
    """Draw which share of the samples each threshold would flag. This needs no bins, whatever the measure's scale."""
    curves = (("known", result.unfamiliarity, HEALTHY), ("unknown", result.unknown_unfamiliarity, FAULTY))
    for label, values, color in curves:
        axes.ecdf(values, complementary=True, color=color, label=label)
    if result.predictor.unknown_above is not None:
        axes.axvline(
            result.predictor.unknown_above, color="0.4", linestyle=":", label="the model's threshold"
        )
    axes.set(xlabel="Unfamiliarity", ylabel="Share of samples above it")
    axes.legend()


def _draw_conditions(axes: Axes, figures: dict[str, Any]) -> None:
    for condition, table in figures["by"].items():
        labels = [f"{condition} {name}" for name in table]
        bars = axes.barh(labels, [100 * row["accuracy"] for row in table.values()])
        axes.bar_label(bars, [f" n = {row['samples']:,}" for row in table.values()], fontsize=8)
    axes.set(xlabel="Accuracy (%)", xlim=(0, 115), xticks=range(0, 101, 20))
    axes.invert_yaxis()
