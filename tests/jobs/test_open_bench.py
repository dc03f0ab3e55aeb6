"""A campaign of the user's own, in Python, is as safe as ours."""

import os
import signal

import pytest

import fiberhil
from tests.instruments.helpers import at_point, fail, records, state


def test_own_measurements_show_the_fault_and_leave_the_bench_as_it_was(serve):
    world = serve().world
    before = state(world)
    with fiberhil.open_bench("bench.toml") as bench:
        healthy, worn = (
            bench.measure(gain_db=24, input_dbm=-12, fault=kind, polls=3) for kind in ("normal", "pump2")
        )
        assert state(world) == before
        assert not world.pumps_enabled
        assert records() == []
        trace = bench.shoot(port=2, pulse_width_ns=30)
    assert worn["pump2_current_ma"].mean() / healthy["pump2_current_ma"].mean() == pytest.approx(
        10**0.1, rel=0.03
    )
    assert trace.pulse_width_ns == 30
    assert state(world) == before


def test_a_point_over_the_limits_is_refused_before_anything_changes(serve):
    world = serve(limits={"max_output_dbm": 10}).world
    before = state(world)
    with (
        fiberhil.open_bench("bench.toml") as bench,
        pytest.raises(fiberhil.InputError, match="max_output_dbm = 10"),
    ):
        bench.measure(gain_db=25, input_dbm=[-20, -10])
    assert state(world) == before
    assert world.pumps_enabled  # as they were found


@pytest.mark.parametrize(
    ("stop", "error"),
    [(fail, RuntimeError), (lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt)],
)
def test_a_stop_ends_safe_and_the_bench_can_be_used_again(serve, monkeypatch, stop, error):
    world = serve().world
    before = state(world)
    at_point(monkeypatch, 1, stop)
    with fiberhil.open_bench("bench.toml") as bench:
        with pytest.raises(error):
            bench.measure(gain_db=24, input_dbm=[-20, -15], fault="pd4", polls=2)
        assert state(world) == before
        assert not world.pumps_enabled
        assert records() == []
        assert len(bench.measure(gain_db=24, input_dbm=-20, polls=2).time_s) == 2


def test_a_trace_leaves_an_amplifier_at_work_alone(serve):
    world = serve().world
    with fiberhil.open_bench("bench.toml") as bench:
        bench.shoot()
    assert world.pumps_enabled
