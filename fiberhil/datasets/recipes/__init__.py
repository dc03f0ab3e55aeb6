"""The built-in recipes. To add one, subclass `Recipe` and list it here."""

from pathlib import Path

from fiberhil.core.checks import fold, one_of
from fiberhil.core.errors import InputError
from fiberhil.datasets.recipes.base import Recipe
from fiberhil.datasets.recipes.edfa_itst import EdfaItst
from fiberhil.datasets.recipes.otdr_traces import OtdrTraces
from fiberhil.datasets.recipes.otdr_windows import OtdrWindows, PonAttacks
from fiberhil.formats.toml import read_toml

RECIPES: dict[str, type[Recipe]] = {
    recipe.model_fields["recipe"].default: recipe
    for recipe in (EdfaItst, OtdrWindows, PonAttacks, OtdrTraces)
}


def load_recipe(source: str | Path) -> Recipe:
    """Return a built-in recipe by name, or read a TOML file whose `recipe` key names one."""
    path = Path(source)
    if path.suffix.lower() != ".toml" and not path.is_file():
        return RECIPES[one_of("recipe", str(source), RECIPES)]()
    data = read_toml(path)
    key = next((key for key in data if fold(key) == "recipe"), None)
    if key is None:
        raise InputError(f'{path}: a recipe needs a line such as recipe = "edfa-itst" above its first table')
    try:
        name = one_of("recipe", str(data.pop(key)), RECIPES)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return RECIPES[name].from_file_data(data, path)
