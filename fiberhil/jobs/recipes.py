"""Turn what users pass for a recipe, or for several, into recipes."""

import difflib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.datasets.recipes import RECIPES, load_recipe
from fiberhil.datasets.recipes.base import MAX_COUNT, Recipe
from fiberhil.datasets.streaming import Mixture
from fiberhil.jobs import inputs

GivenRecipe = Recipe | dict[str, Any] | PathLike
Recipes = GivenRecipe | Iterable[GivenRecipe]
_NEARLY_THE_SAME = 0.85  # a letter or two differ


def recipe_of(given: GivenRecipe) -> Recipe:
    """Take a recipe as it is, by its name, from a TOML file, or as a dictionary with the keys of such a file."""
    if isinstance(given, Recipe):
        return given
    if isinstance(given, dict):
        if "recipe" not in given:
            raise InputError(f'a recipe needs the key "recipe", which is one of {", ".join(RECIPES)}')
        if given["recipe"] == "suite":
            raise InputError(
                f"this file is a part of the suite {given.get('suite')}; `fiberhil suite` builds it again"
            )
        name = one_of("recipe", str(given["recipe"]), RECIPES)
        keys: dict[str, Any] = given | {"recipe": name}
        return RECIPES[name](**keys)
    return load_recipe(inputs.path_of("recipe", given))


def listed(data: Any) -> list[Any]:
    """Take one dataset or recipe, or several."""
    if isinstance(data, Recipe | dict):
        return [data]
    return inputs.listed(data)


def recipe_settings(data: list[Any], settings: dict[str, Any], model_keys: Iterable[str]) -> dict[str, Any]:
    """Return those of a training's settings that are keys of its recipes, and not of its model."""
    recipe_keys = set[str]()
    for given in data:
        if is_recipe(given):
            recipe_keys.update(type(recipe_of(given)).model_fields)
    recipe_keys.difference_update(model_keys)
    return {key: value for key, value in settings.items() if fold(key) in recipe_keys}


def mixture_of(data: list[Any], samples: int | None, seed: int, settings: dict[str, Any]) -> Mixture | None:
    """Return what a training streams if its data are recipes, and None if they are datasets.

    Parameters
    ----------
    data : what the user gave to train on.
    samples : how many to stream; by default the sum of the recipes' counts.
    seed : of the first recipe, if it states none. Each later one takes the next number.
    settings : keys to change in every recipe.
    """
    are_recipes = [is_recipe(given) for given in data]
    if not any(are_recipes):
        if samples is not None:
            raise InputError(
                f"{argument('samples')} says how much of a recipe to stream, so it needs a TOML file or one of "
                f"{', '.join(RECIPES)} in place of a dataset"
            )
        return None
    if not all(are_recipes):
        raise InputError(
            f"give datasets or recipes, not both; train on the recipes first, and go on with {argument('start')}"
        )
    recipes = []
    for place, given in enumerate(data):
        recipe = recipe_of(given).updated(**settings)
        if "seed" not in recipe.model_fields_set:
            recipe = recipe.updated(seed=seed + place)
        recipes.append(recipe)
    if samples is None:
        samples = sum(recipe.total for recipe in recipes)
    return Mixture(recipes, inputs.whole_number("samples", samples, 1, MAX_COUNT))


def is_recipe(given: object) -> bool:
    """Tell a recipe from a dataset. A file or a folder of shards that has a recipe's name is a dataset.

    A name that is no file and is nearly a recipe's counts as one, so that its misspelling is pointed out.
    """
    if isinstance(given, Recipe | dict):
        return True
    if not isinstance(given, str | os.PathLike):
        return False
    path = Path(given)
    if path.suffix.lower() == ".toml":
        return True
    if path.suffix or path.exists():
        return False
    recipe_names = [fold(name) for name in RECIPES]
    return bool(difflib.get_close_matches(fold(str(path)), recipe_names, cutoff=_NEARLY_THE_SAME))
