"""`fiberhil.load_model`"""

from fiberhil.core.files import PathLike
from fiberhil.core.protection import protecting_inputs
from fiberhil.diagnosis.learning import storage
from fiberhil.diagnosis.models.base import Model
from fiberhil.jobs import inputs


@protecting_inputs()
def load_model(folder: PathLike) -> Model:
    """Load a model that `train` saved. A saved model holds only numbers and names, so loading it runs no code.

    Parameters
    ----------
    folder : str or Path
        The model's folder. "trace-net" is the shipped network, unless a folder has that name.

    Returns
    -------
    Model
        A classifier's `predict(x)` gives probabilities, in the order of `signature.classes`.

    Examples
    --------
    >>> data = fiberhil.generate("otdr-windows", "windows.h5", count=160, progress=False)
    >>> _ = fiberhil.train("boosting", data, "model", rounds=5, progress=False)
    >>> fiberhil.load_model("model")
    Model(boosting, for otdr-windows, trained on 96 samples of windows.h5)
    """
    return storage.load_model(inputs.path_of("folder", folder))
