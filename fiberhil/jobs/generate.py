"""`fiberhil.generate`"""

from typing import Any

from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.core.protection import protecting_inputs
from fiberhil.datasets import generation
from fiberhil.datasets.store import Dataset
from fiberhil.formats import hdf5
from fiberhil.jobs.inputs import check_placement, path_of
from fiberhil.jobs.recipes import GivenRecipe, recipe_of
from fiberhil.reports.progress import Progress


@protecting_inputs()
def generate(
    recipe: GivenRecipe,
    output: PathLike,
    *,
    count: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Dataset:
    """Write a labelled dataset from simulation. If it is interrupted, the same call resumes.

    Parameters
    ----------
    recipe : str, Path or dict
        A recipe's name, such as "edfa-itst" or "otdr-traces", a TOML file, or a dictionary of such a file's keys.
        A dataset's `description.recipe` is one, and makes that dataset again.
    output : str or Path
        An .h5 file. A name with no ending gives a folder of shards.
    count, seed : int, optional
        The number of samples, and their seed. Left out, they are the recipe's.
    workers : int, optional
        Processes; by default one. With more, a script on Windows or macOS needs `if __name__ == "__main__":`.
    scheduler : str, optional
        The address of a Dask cluster to run on. The data depends on neither this nor `workers`.
    overwrite, progress : bool
        Replace a dataset that is there; show progress.
    **settings
        Any other key of the recipe, such as `snr_db=(5, 20)`. `scenario` is a file, an object or a dictionary.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> fiberhil.generate("otdr-windows", "windows.h5", count=160, split_ratio=1, progress=False)
    Dataset('windows.h5': 160 otdr-windows of 30 values, origin simulated)
    """
    check_placement(workers, scheduler)
    chosen = recipe_of(recipe).updated(count=count, seed=seed, **settings)
    output = path_of("output", output)
    if output.suffix.lower() not in ("", *hdf5.SUFFIXES):
        raise InputError(
            f"{output}: the name must end in .h5 or .hdf5, or have no ending for a folder of shards"
        )
    show = Progress(progress)
    if chosen.note:
        show.say(f"Note: {chosen.note}")
    with show.resumable(output), show.bar(chosen.recipe, chosen.total) as advance:
        resumed = generation.generate(
            chosen, output, workers=workers or 1, scheduler=scheduler, force=overwrite, progress=advance
        )
    if resumed:
        show.say(f"{resumed:,} samples were kept from an earlier run")
    with Dataset(output) as dataset:  # an open file could not be replaced on Windows
        return dataset
