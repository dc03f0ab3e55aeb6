import pytest

from fiberhil.core.noise import trace_noise_db
from fiberhil.simulator.otdr import LinkScenario


@pytest.mark.parametrize("range_m", [16_500, 20_000, 60_000])
@pytest.mark.parametrize("profile", ["pon", "monitor", "handheld"])
def test_the_noise_is_found_wherever_the_fiber_ends(profile, range_m):
    link = [{"type": "fiber", "length_m": 15_000}, {"type": "end", "reflectance_db": -35}]
    receiver = {"launch_level_db": 0, "dynamic_range_db": 15, "reference_pulse_ns": 100}
    scenario = LinkScenario(otdr={"profile": profile, "range_m": range_m}, receiver=receiver, link=link)
    trace = scenario.shoot().trace
    # In a short range, the receiver has not yet recovered from the end's reflection.
    tolerance_db = 1 if range_m > 21_000 else 1.5
    assert trace_noise_db(trace.level_db) == pytest.approx(-15, abs=tolerance_db)
