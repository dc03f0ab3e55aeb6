"""`fiberhil.plot`"""

from typing import Any

from matplotlib.axes import Axes

from fiberhil.core.errors import InputError
from fiberhil.diagnosis.models.base import Model
from fiberhil.jobs.inspect import inspect
from fiberhil.reports.comparison import draw_accuracies
from fiberhil.reports.figures import given_or_new
from fiberhil.reports.results.base import Result


def plot(item: Any, ax: Axes | None = None) -> Axes:
    """Draw any record or result.

    Parameters
    ----------
    item : record, Dataset, model, result, the frame of `compare`, or the path of a file
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        What is drawn depends on the item: a trace with its events, an amplifier's pump currents or likely faults,
        a dataset's classes, a model's learning curves, a score's confusion matrix, or a comparison's accuracies.

    Examples
    --------
    >>> fiberhil.plot(fiberhil.simulate("pon")).get_xlabel()
    'Distance (km)'
    """
    if isinstance(item, Model):
        from fiberhil.reports.evaluation import draw_learning

        if not item.history:
            raise InputError(
                f"{item.name} is fitted in one step, so it has no learning curve; plot its score"
            )
        with given_or_new(ax) as axes:
            draw_learning(axes, item)
    elif _is_comparison(item):
        with given_or_new(ax) as axes:
            draw_accuracies(axes, item.to_dict("records"))
    else:
        result = item if isinstance(item, Result) else inspect(item)
        with given_or_new(ax) as axes:
            result.draw(axes)
    return axes


def _is_comparison(item: Any) -> bool:
    """Return whether an item is the DataFrame that `compare` returns."""
    columns = getattr(item, "columns", ())
    return "model" in columns and "accuracy" in columns
