"""`fiberhil.Plant`"""

from typing import Any

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.jobs.simulate import scenario_tables
from fiberhil.simulator.edfa.plant import AmplifierPlant
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.edfa.transient_settings import Electronics

ScenarioLike = Config | dict[str, Any] | PathLike | None


class Plant(AmplifierPlant):
    """A simulated amplifier with no controller. You give it currents, and it returns what its detectors read.

    It starts at rest at the scenario's operating point, with the scenario's faults at their full severity, and plays
    its `[transient]`. `readings` holds the newest readings. `true_gain_db` holds each channel's true gain, which no
    detector gives.

    Parameters
    ----------
    scenario : str, Path, dict or scenario, optional
        The name of an example, a TOML file, its tables, or a twin's scenario. Left out, the default amplifier.
    ideal : bool
        Leave out the noise and the converters' steps.
    seed : int
        The seed of the noise.
    **electronics
        Keys of the scenario's `[plant]` to change, such as `period_us` and `delay_us`.

    Examples
    --------
    >>> plant = fiberhil.Plant("transient", period_us=10)
    >>> for _ in range(100):
    ...     now = plant.step(pump1_current_ma=120, pump2_current_ma=160)
    >>> now.time_s, round(float(plant.true_gain_db[4]))
    (0.001, 28)
    """

    def __init__(
        self,
        scenario: ScenarioLike = None,
        *,
        ideal: bool = False,
        seed: int = 0,
        **electronics: float | None,
    ) -> None:
        self.scenario = loop_scenario(scenario, ideal, electronics)
        super().__init__(
            self.scenario.build(),
            self.scenario.operation,
            self.scenario.transient,
            self.scenario.plant or Electronics(),
            self.scenario.severities_db(),
            int(in_range("seed", seed, 0, 2**53)),
        )


def loop_scenario(scenario: ScenarioLike, ideal: bool, changes: dict[str, float | None]) -> AmplifierScenario:
    """Read an amplifier's scenario, and give it a `[plant]` with these changes. The arguments are those of `Plant`."""
    given = scenario_tables(scenario)
    if any(given.has(table) for table in ("link", "otdr", "cable", "line", "recipe")):
        raise InputError(
            f"{given.path or 'this'} is not the scenario of one amplifier, as `fiberhil example transient` is"
        )
    stated = given.checked(AmplifierScenario)
    electronics = (stated.plant or Electronics()).updated(**changes)
    if ideal:
        electronics = electronics.without_noise()
    return stated.updated(plant=electronics)
