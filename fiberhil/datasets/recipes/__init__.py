"""The built-in recipes. To add one, subclass `Recipe` and list it here."""

from pathlib import Path

from fiberhil.core.checks import one_of
from fiberhil.datasets.recipes.base import Recipe
from fiberhil.datasets.recipes.edfa_itst import EdfaItst
from fiberhil.datasets.recipes.edfa_line import EdfaLine
from fiberhil.datasets.recipes.edfa_paper import EdfaPaper
from fiberhil.datasets.recipes.otdr_traces import OtdrTraces
from fiberhil.datasets.recipes.otdr_windows import OtdrWindows, PonAttacks
from fiberhil.formats.toml import read_kind

RECIPES: dict[str, type[Recipe]] = {
    recipe.model_fields["recipe"].default: recipe
    for recipe in (EdfaItst, EdfaPaper, EdfaLine, OtdrWindows, PonAttacks, OtdrTraces)
}


def load_recipe(source: str | Path) -> Recipe:
    """Return a built-in recipe by name, or read a TOML file whose `recipe` key names one."""
    path = Path(source)
    if path.suffix.lower() != ".toml" and not path.is_file():
        return RECIPES[one_of("recipe", str(source), RECIPES)]()
    return read_kind(path, "recipe", RECIPES)
