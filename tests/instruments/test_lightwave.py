"""The spectrum analyzer and the mainframe: against scripted bytes from their descriptions, and on the virtual bench."""

import struct

import numpy as np
import pytest

from fiberhil.core.errors import InstrumentError, RefusedError
from fiberhil.instruments.drivers.roles import AnalyzerSetup
from tests.instruments.helpers import lines, scripted, state

FRAME = {
    "attenuator": {"driver": "keysight-816x-attenuator"},
    "power_meter": {"driver": "keysight-816x-meter"},
    "switch": {"driver": "keysight-816x-switch"},
}
NO_ERROR = (":SYST:ERR?", '+0,"No error"')


def module(slot, model):
    """Return the exchanges by which a module is identified, which the driver does twice."""
    return 2 * [
        ("*IDN?", "Agilent Technologies,8163B,MY48208514,V5.25(72637)"),
        (f":SLOT{slot}:EMPT?", "+0"),
        (f":SLOT{slot}:IDN?", f"Agilent Technologies,{model},DE41200123,V4.0"),
    ]


def test_816x_attenuator_sends_its_slot_and_is_not_blamed_for_another_modules_error():
    script = [
        *module(2, "81571A"),
        (":INP2:ATT? MAX", "+6.10000000E+001"),
        (":INP2:OFFS?", "+1.00000000E+000"),
        *[NO_ERROR, (":OUTP2:POW:CONTR?", None), (":SYST:ERR?", '-113,"Undefined header"'), NO_ERROR],
        (":INP2:OFFS?", "+1.00000000E+000"),
        (":SYST:ERR?", '-113,"Undefined header"'),
        NO_ERROR,
        (":INP2:ATT 13.5", None),
        NO_ERROR,
        (":INP2:ATT?", "+1.35000000E+001"),
        (":OUTP2:STAT?", "1"),
    ]
    with scripted("keysight-816x-attenuator", *lines("\n", "\n", *script), slot=2) as attenuator:
        attenuator.set_attenuation(12.5)
        assert attenuator.max_attenuation_db == 60
        assert attenuator.is_open()


def test_816x_meter_reads_watts_from_a_second_channel_and_refuses_what_is_no_power():
    def reading(unit, *pairs):
        power = ":SENS1:CHAN2:POW"
        return [
            (f"{power}:REF:STAT?", "0"),
            (f"{power}:RANG:AUTO?", "1"),
            (":SENS1:CHAN2:CORR?", "+0.00000000E+000"),
            (f"{power}:UNIT?", unit),
            (":READ1:CHAN1:POW?", "+1E-009"),
            *pairs,
        ]

    script = [
        *module(1, "81635A"),
        (":SENS1:CHAN1:POW:ATIM?", "+1.00000000E-001"),
        *[NO_ERROR, (":SENS1:CHAN2:CORR?", "+0.00000000E+000"), NO_ERROR],
        *reading("+1", (":FETC1:CHAN2:POW?", "+1.00000000E-002")),
        *reading("+0", (":FETC1:CHAN2:POW?", "+3.40282300E+038")),
        (":SENS1:CHAN2:POW:REF:STAT?", "1"),
    ]
    with scripted("keysight-816x-meter", *lines("\n", "\n", *script), slot=1, channel=2) as meter:
        assert meter.power_dbm() == pytest.approx(10)
        for message in ("over its range", "relative mode"):
            with pytest.raises(InstrumentError, match=message):
                meter.power_dbm()


def test_816x_switch_reads_its_route_back():
    script = [
        *module(1, "81595B"),
        (":ROUT1:CONF?", "A,A;1,4"),
        NO_ERROR,
        (":ROUT1:CHAN1 A,3", None),
        NO_ERROR,
        (":ROUT1:CHAN1?", "A,3"),
    ]
    with scripted("keysight-816x-switch", *lines("\n", "\n", *script), slot=1) as switch:
        switch.select(3)
        assert switch.ports == 4


def test_aq6370_logs_in_waits_for_its_sweep_and_refuses_a_level_shift():
    def setting(command, value, reply):
        return [(f"{command} {value}", None), (":SYST:ERR?", "0"), (f"{command}?", reply)]

    def axis(name, values):
        block = b"#3808" + struct.pack("<101d", *values) + b"\r\n"
        return [(":FORM:DATA REAL,64", None), *[(f":TRAC:{name}? TRA", block)] * 2]

    unit = (":DISP:TRAC:Y1:SCAL:UNIT?", "0")
    script = [
        ('OPEN "anonymous"', "AUTHENTICATE CRAM-MD5."),
        ("fiberhil", "ready"),
        *[("*IDN?", "YOKOGAWA,AQ6370C,91P123456,02.03")] * 2,
        *[("*CLS", None), (":ABOR", None), (":SYST:ERR?", "0")],
        *setting(":SENS:CORR:RVEL:MED", "VAC", "1"),
        (":SENS:WAV:STOP?", "+1.32000000E-006"),
        *setting(":SENS:WAV:STOP", "1.551e-06", "+1.55100000E-006"),
        *setting(":SENS:WAV:STAR", "1.549e-06", "+1.54900000E-006"),
        *setting(":SENS:BAND:RES", "1e-10", "+1.00000000E-010"),
        *setting(":SENS:SWE:POIN:AUTO", "0", "0"),
        *setting(":SENS:SWE:POIN", "101", "101"),
        *setting(":SENS:SENS", "MID", "2"),
        *setting(":INIT:SMOD", "1", "1"),
        *setting(":TRAC:ATTR:TRA", "WRITE", "0"),
        *[unit, (":SENS:CORR:LEV:SHIF?", "+0.00000000E+000"), (":SENS:CORR:WAV:SHIF?", "+0.00000000E+000")],
        *[(":SENS:CORR:RVEL:MED?", "1"), (":SENS:BAND:RES?", "+1.00000000E-010")],
        *[
            ("*CLS", None),
            (":INIT", None),
            (":SYST:ERR?", "0"),
            (":STAT:OPER:COND?", "0"),
            (":STAT:OPER:COND?", "1"),
        ],
        *axis("X", np.linspace(1549e-9, 1551e-9, 101)),
        *axis("Y", -np.arange(101.0)),
        *[unit, (":SENS:CORR:LEV:SHIF?", "+3.00000000E+000")],
    ]
    watched = []
    with scripted("yokogawa-aq6370", *lines("\n", "\r\n", *script)) as analyzer:
        analyzer.configure(AnalyzerSetup(1549, 1551, 0.1, 101))
        spectrum = analyzer.sweep(lambda: watched.append(1))
        with pytest.raises(RefusedError, match="shifts its levels"):
            analyzer.sweep()
    assert spectrum.wavelength_nm[50] == pytest.approx(1550)
    assert spectrum.level_dbm[50] == -50
    assert watched == [1]


def test_pymeasure_drives_the_virtual_analyzer(serve):
    from pymeasure.adapters import VISAAdapter
    from pymeasure.instruments.yokogawa import AQ6370D

    bench = serve()
    ends = {"read_termination": "\r\n", "write_termination": "\r\n"}
    analyzer = AQ6370D(VISAAdapter(bench.addresses["spectrum_analyzer"], visa_library="@py", **ends))
    analyzer.authenticate_ethernet("anonymous")
    analyzer.wavelength_center = 1547.715e-9
    analyzer.wavelength_span = 2e-9
    analyzer.resolution_bandwidth = 0.2e-9
    analyzer.sample_number = 201
    analyzer.sensitivity = "MID"
    analyzer.sweep_mode = "SINGLE"
    analyzer.initiate_sweep()
    analyzer.wait_for_sweep_complete(timeout=5)
    wavelength_m = analyzer.get_xdata()
    level_dbm = analyzer.TRA.get_axis_data("Y")
    assert analyzer.sensitivity == "MID"
    assert analyzer.TRA.sample_number == 201
    assert analyzer.TRA.mode == "WRITE"
    analyzer.adapter.close()
    assert wavelength_m[np.argmax(level_dbm)] == pytest.approx(1547.715e-9, abs=0.06e-9)  # 193.7 THz
    assert max(level_dbm) == pytest.approx(-10 - 10 * np.log10(9) + 25, abs=0.15)


def test_one_frame_serves_three_roles_over_one_connection(fiberhil, run, serve):
    bench = serve(**FRAME | {"switch": FRAME["switch"] | {"slot": 4}})
    assert len({bench.addresses[role] for role in FRAME}) == 1
    before = state(bench.world)
    # The next module must not get this late reply.
    bench.inject(link="delay", role="power_meter", seconds=0.7, after=90)
    assert run('campaign = "twin"\ngain_db = 24\ninput_dbm = [-20, -15, -10]\nwindow = 4').status == 0
    assert state(bench.world) == before
    assert bench.wires["switch"].faults == []
    models = [row["model"] for row in fiberhil("bench check bench.toml --json").json]
    assert "81595B in slot 4, channel 1, of 8164B" in models


@pytest.mark.parametrize(
    ("role", "command", "message"),
    [
        ("power_meter", ":SENS2:CHAN2:CORR 3", "subtracts a calibration offset"),
        ("attenuator", ":OUTP1:POW:CONTR 1", "moves its own filter"),
        ("spectrum_analyzer", ":SENS:CORR:WAV:SHIF 0.4NM", "shifts its wavelengths"),
    ],
)
def test_a_setting_that_falsifies_is_refused_before_the_pumps_are_touched(
    fiberhil, run, serve, role, command, message
):
    bench = serve(**FRAME | {"power_meter": FRAME["power_meter"] | {"channel": 2}})
    (meter,) = (row for row in fiberhil("bench check bench.toml --json").json if row["role"] == "power_meter")
    assert meter["power_dbm"] == pytest.approx(15.1, abs=0.2)
    bench.wires[role].device.respond(command)
    assert message in fiberhil("bench check bench.toml").out
    assert message in run('campaign = "twin"\ngain_db = 24\ninput_dbm = -15').err
    assert bench.world.pumps_enabled  # as they were found


def test_a_meter_that_does_not_tell_its_offset_says_so(fiberhil, serve):
    frame = serve(**FRAME).wires["power_meter"].device
    respond = frame.respond
    frame.respond = lambda message: respond(message.replace("CORR?", "UNKNOWN?"))
    outcome = fiberhil("bench check bench.toml")
    assert outcome.status == 0
    assert "does not tell its calibration offset" in outcome.out
