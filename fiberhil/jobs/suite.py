"""`fiberhil.suite`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.suites import building
from fiberhil.datasets.suites.catalog import SUITES
from fiberhil.datasets.suites.definition import LICENSE, TRAIN, SuiteDefinition
from fiberhil.jobs.inputs import path_of
from fiberhil.reports.progress import Progress

if TYPE_CHECKING:
    import pandas as pd


class Suite:
    """A benchmark suite that has been built and checked.

    Attributes
    ----------
    name, license, citation : str
    generator : str
        The release and the code that made its training set.
    folder : Path
        Where its files are.
    train : Dataset
        With a training and a validation split.
    tests : dict of Dataset
        The test sets, by name. None shares a link or a unit with another, or with `train`.
    questions : dict of str
        What each test set asks.
    recipe : dict
        The recipe of `train`. `stream(suite.recipe)` gives endless samples of its kind, on other links or units.
    """

    def __init__(self, definition: SuiteDefinition, folder: Path) -> None:
        self.name = definition.name
        self.license = LICENSE
        self.citation = definition.citation
        self.folder = folder
        self.recipe = definition.recipe_keys(TRAIN)
        self.train = _opened(folder, TRAIN)
        self.generator: str = self.train.description.recipe["generator"]
        self.tests: dict[str, Dataset] = {}
        self.questions: dict[str, str] = {}
        for set_name, suite_set in definition.sets.items():
            if set_name != TRAIN:
                self.tests[set_name] = _opened(folder, set_name)
                self.questions[set_name] = suite_set.question

    def __repr__(self) -> str:
        return f"Suite({self.name!r}: {len(self.train):,} training samples; tests {', '.join(self.tests)})"

    def evaluate(self, model: Any, **options: Any) -> "pd.DataFrame":
        """Score a model on every test set, and return the main figures with a row for each set.

        The model is scored on every sample, so that the figures can be compared with anyone else's.

        Parameters
        ----------
        model : anything that `fiberhil.evaluate` takes, or a dict of such things by test set
            Arrays of probabilities need the dict, since each set has its own.
        **options
            Passed on to `fiberhil.evaluate`, such as `workers`, or `classes` to name your model's columns.
        """
        import pandas as pd

        from fiberhil.jobs.evaluate import evaluate

        if isinstance(model, dict):
            models = {one_of("test set", name, self.tests): given for name, given in model.items()}
        else:
            models = dict.fromkeys(self.tests, self._model_for_all_sets(model))
        if options.get("report"):
            raise InputError(
                "a report is of one test set; call `fiberhil.evaluate` with one of `suite.tests`"
            )
        rows = {}
        for name, given in models.items():
            score = evaluate(given, self.tests[name], **options)
            self._refuse_a_partial_score(name, score.figures)
            rows[name] = score.headline
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("test")

    def _model_for_all_sets(self, model: Any) -> Any:
        from fiberhil.diagnosis.learning.user_models import is_array
        from fiberhil.jobs.given_models import given_model

        if is_array(given_model(model).model):
            raise InputError(
                "an array holds the answers for one test set. Give `suite.evaluate` a dictionary of arrays, "
                f"by the names {', '.join(self.tests)}"
            )
        return model

    def _refuse_a_partial_score(self, set_name: str, figures: dict[str, Any]) -> None:
        """A score on some of the samples cannot be compared. A model could raise it by skipping the hard classes."""
        if figures["trained_on_left_out"]:
            raise InputError(
                f"the model was trained on links or units of the test set {set_name}, so it has no score on "
                f"{self.name}. Train it on the suite's training set, or on a stream"
            )
        lacking = figures.get("classes_left_out")
        if lacking:
            raise InputError(
                f"a score on {self.name} is of all its classes, and this one lacks {', '.join(lacking)}. "
                f"For a score on fewer classes, give `evaluate` one test set, such as {self.tests[set_name].path}"
            )


def suite(name: str, folder: PathLike = "data", *, progress: bool = True) -> Suite:
    """Return a benchmark suite. It is built and checked at the first call, and reused while its files are intact.

    Parameters
    ----------
    name : str
        One from `fiberhil list suites`, such as "otdr-windows-v1".
    folder : str or Path
        The suite is kept in a folder of its own name within this one.
    progress : bool
        Show progress while it is built.

    Returns
    -------
    Suite
        `train`, `tests`, and `evaluate(model)`, which gives a table with a row for each test set.

    Examples
    --------
    >>> suite = fiberhil.suite("otdr-traces-v1", "data", progress=False)
    >>> len(suite.train), list(suite.tests)
    (3000, ['same', 'unseen-instrument', 'behind-splitter', 'two-faults', 'unknown-fault'])
    """
    definition = SUITES[one_of("suite", str(name), SUITES)]
    suite_folder = path_of("folder", folder) / definition.name
    set_names = building.sets_to_build(definition, suite_folder)
    if set_names:
        sample_count = sum(definition.sets[set_name].count for set_name in set_names)
        with Progress(progress).bar(definition.name, sample_count) as advance:
            building.build(definition, suite_folder, set_names, advance)
    return Suite(definition, suite_folder)


def _opened(folder: Path, set_name: str) -> Dataset:
    """Return the dataset with its file closed. It opens again when it is read."""
    with Dataset(building.set_path(folder, set_name)) as dataset:
        return dataset
