"""Drivers against scripted bytes taken from the protocols' descriptions, with none of our own servers."""

import struct
from contextlib import contextmanager

import pytest

from fiberhil.core.errors import InputError, InstrumentError, LinkError, RefusedError
from fiberhil.formats.sor import encode_sor
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers import base, connect
from fiberhil.instruments.drivers.roles import OtdrSetup
from fiberhil.instruments.virtual.wire import Listener
from fiberhil.simulator.otdr import LinkScenario
from tests.instruments.helpers import lines, scripted

SETUP = OtdrSetup(1550, 100, 20, 5, 1.468)
OLD, NEW = (
    encode_sor(LinkScenario(otdr={"group_index": 1.468, "spacing_m": 10}).shoot(seed).trace)
    for seed in (1, 2)
)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(Clock, "sleep_until", lambda self, moment_s: None)
    monkeypatch.setattr(base, "_FIRST_PAUSE_S", 0)


HP = [("*IDN?", "HEWLETT-PACKARD,HP8156A,3328G01234,1.10")]
NO_ERROR = (":SYST:ERR?", '+0,"No error"')


def test_8156a_allows_for_its_offset_and_reports_errors():
    refused = [(":OUTP:STAT 1", None), (":SYST:ERR?", '-222,"Data out of range"'), NO_ERROR]
    script = [
        (":INP:OFFS?", "+2.00000000E+000"),
        (":INP:ATT 12.5", None),
        NO_ERROR,
        (":INP:ATT?", "+1.25000000E+001"),
    ]
    with scripted("hp-8156a", *lines("\n", "\n", *HP * 2, *script, *refused, *HP, *refused)) as attenuator:
        assert attenuator.identity == ("HEWLETT-PACKARD", "HP8156A", "3328G01234", "1.10")
        attenuator.set_attenuation(10.5)
        with pytest.raises(RefusedError, match="Data out of range"):
            attenuator.set_open(True)
        with pytest.raises(InputError, match="0 to 60 dB"):
            attenuator.set_attenuation(61)


def test_another_instrument_is_refused_after_a_bounded_number_of_tries():
    with (
        pytest.raises(LinkError, match=r"HP8156A.*not for \(5 tries\)"),
        scripted("thorlabs-pm100", *lines("\n", "\n", *HP * 5)),
    ):
        pass


def test_another_unit_after_a_reconnection_is_refused():
    other = [("*IDN?", "HEWLETT-PACKARD,HP8156A,OTHER,1.10")]
    script = lines("\n", "\n", *HP * 2, (":OUTP:STAT?", "\xff1"), *other * 4)
    with scripted("hp-8156a", *script) as attenuator, pytest.raises(LinkError, match="now says"):
        attenuator.is_open()


def pm100(model="PM100USB"):
    return [("*IDN?", f"THORLABS,{model},P2001234,1.7.0")] * 2 + [
        ("SYST:SENSOR:IDN?", "S155C,1234,01-Jan-2020,1,18,289"),
        ("SENS:CORR:WAV? MIN", "8.000000E+02"),
        ("SENS:CORR:WAV? MAX", "1.700000E+03"),
        ("SENS:AVER:COUN?", "1"),
    ]


def pm100_reading(reply, unit="W"):
    settings = "SENS:POW:REF:STAT?;:SENS:CORR:LOSS:INP:MAGN?;:SENS:POW:RANG:AUTO?;:SENS:POW:UNIT?"
    return [(settings, f"0;0.0E+00;1;{unit}"), ("MEAS:POW?", reply)]


@pytest.mark.parametrize("model", ["PM100USB", "PM400"])
def test_pm100_reads_in_either_unit(model):
    script = [
        ("SENS:CORR:WAV 1550", None),
        ("SYST:ERR?", '+0,"No error"'),
        ("SENS:CORR:WAV?", "1.550000E+03"),
        *pm100_reading("1.000000E-02"),
        *pm100_reading("-3.1E-12"),
        *pm100_reading("-3.0E+00", "DBM"),
    ]
    with scripted("thorlabs-pm100", *lines("\n", "\n", *pm100(model), *script)) as meter:
        meter.set_wavelength(1550)
        assert [meter.power_dbm() for _ in range(3)] == [10, -99, -3]


@pytest.mark.parametrize(
    ("reply", "unit", "message"),
    [
        ("9.9E+37", "W", "over its range"),
        ("9.91E+37", "DBM", "over its range"),
        ("-9.9E37", "W", "no power"),
        ("-9.9E37", "DBM", "no power"),
        ("-2.0E-03", "W", "no power"),
    ],
)
def test_pm100_takes_no_code_for_darkness(reply, unit, message):
    script = lines("\n", "\n", *pm100(), *pm100_reading(reply, unit))
    with scripted("thorlabs-pm100", *script) as meter, pytest.raises(InstrumentError, match=message):
        meter.power_dbm()


def test_the_old_serial_pm100_is_refused():
    with (
        pytest.raises(LinkError, match="not for"),
        scripted("thorlabs-pm100", *lines("\n", "\n", *[("*IDN?", "THORLABS,PM100,1,1.0")] * 5)),
    ):
        pass


def test_gp600_repeats_a_move_that_did_not_happen():
    hello = ("*IDN?", "Dicon Fiberoptics Inc, GP600, 12A345, 7.0")
    move = [("SYST:ERR?", "+0, No Error"), ("X1 CH 1 3", None), ("SYST:ERR?", "+0, No Error")]
    script = [
        hello,
        hello,
        ("X1 DIM?", "1,16"),
        ("SYST:ERR?", "-113, Undefined header"),
        *move,
        ("X1 CH 1?", "1,0"),
        hello,
        *move,
        ("X1 CH 1?", "1,3"),
    ]
    with scripted("dicon-gp600", *lines("\r", "\r", *script)) as switch:
        switch.select(3)
        assert switch.ports == 16
        assert switch.identity.serial == "12A345"


def viavi_commands(commands):
    """Each command gets no reply, and is followed by a check for errors."""
    script = []
    for command in commands:
        script += [(command, None), ("*ESR?", "0")]
    return script


def viavi_settings(pulse_read_back="P100NS"):
    settings = [
        ("STATus:TABCurrent", "SM_Otdr"),
        ("OTDSetup:ACQuisition", "MAN"),
        ("OTDSetup:LASer", "L1550"),
        ("OTDSetup:RAUto", "NO"),
        ("OTDSetup:KMRange", "20"),
    ]
    rest = ["OTDSetup:LPULse L1550,P100NS", "OTDSetup:MAXTime 5", "OTDSetup:N L1550,1.46800"]
    commands = ["*CLS", *(f"{key} {value}" for key, value in settings), *rest]
    script = viavi_commands(commands)
    script += [*((f"{key}?", value) for key, value in settings), ("OTDSetup:PULSe?", pulse_read_back)]
    if pulse_read_back != "P100NS":
        return [*script, *VIAVI, ("OTDSetup:PULSe?", pulse_read_back)]
    return [*script, ("OTDSetup:MAXTime?", "5"), ("OTDSetup:N? L1550", "1.46800")]


def viavi_setup(*rounds):
    full_acquisition = [("OTDSetup:SACQuisition NO", None), ("*ESR?", "0")]
    return [*VIAVI * 2, ("STATus:ACQ?", "STOPPED"), *rounds, *viavi_settings(), *full_acquisition]


VIAVI = [("*REM", None), ("*IDN?", "VIAVI Solutions,MTS 4000 V2,12345,ISU,23.62")]


@pytest.mark.parametrize("after_block", [b"", b"\n", b"\r\n"])
def test_viavi_waits_out_a_stale_status_and_reads_blocks_with_any_ending(after_block):
    def date(text):
        return [("STATus:ACQ?", "STOPPED"), ("OTDResult:DATE?", text)]

    def stored(sor, text):
        return [*date(text), ("OTDResult:SSOR?", b"#7%07d" % len(sor) + sor + after_block)]

    status = [("STATus:ACQ?", word) for word in ("IN_PROGRESS", "IN_PROGRESS", "STOPPED")]
    start = [
        ("STATus:ACQ?", "STOPPED"),
        ("KEY BEGinacq", None),
        ("STATus:ACQ?", "STOPPED"),
        *date("1 May"),
    ]
    script = [
        *viavi_setup(),
        *stored(OLD, "1 May"),
        *date("1 May"),
        *start,
        *status,
        *stored(NEW, "2 May"),
        ("STATus:ACQ?", "STOPPED"),
    ]
    with scripted("viavi-mts4000", *lines("\r\n", "\r\n", *script)) as otdr:
        otdr.configure(SETUP)
        assert b"\n" in NEW
        assert otdr.acquire().sor == NEW
        otdr.stop()


def test_viavi_sends_its_settings_again_when_one_has_altered_another():
    with scripted("viavi-mts4000", *lines("\r\n", "\n", *viavi_setup(*viavi_settings("P30NS")))) as otdr:
        otdr.configure(SETUP)


def test_viavi_refuses_a_setting_that_does_not_hold_twice():
    script = [*VIAVI * 2, ("STATus:ACQ?", "STOPPED"), *viavi_settings("P30NS") * 2]
    with (
        scripted("viavi-mts4000", *lines("\r\n", "\n", *script)) as otdr,
        pytest.raises(RefusedError, match="P30NS, not P100NS"),
    ):
        otdr.configure(SETUP)


def test_a_smart_otdr_gets_only_its_own_commands_and_may_be_silent_about_a_result():
    hello = [("*REM", None), ("*IDN?", "VIAVI Solutions,SmartOTDR,12345,ISU,17.0")]
    settings = {"ACQuisition": "MAN", "LASer": "L1550", "KMRange": "20", "PULSe": "P100NS", "MAXTime": "5"}
    commands = [f"OTDSetup:{key} {value}" for key, value in settings.items()]
    commands = ["*CLS", *commands, "OTDSetup:UIOR U1,L1550,1.46800", "OTDSetup:PSC USER"]
    stopped = ("STATus:ACQ?", "STOPPED")
    script = [
        *hello * 2,
        stopped,
        *viavi_commands(commands),
        *((f"OTDSetup:{key}?", value) for key, value in settings.items()),
        *[stopped, ("OTDResult:DATE?", None), ("*CLS", None), stopped],  # with no result, it is silent
        *[stopped, ("OTDResult:DATE?", ""), ("*CLS", None), stopped],  # or it sends an empty line
        *[stopped, ("KEY STAR", None), ("STATus:ACQ?", "IN_PROGRESS"), stopped],
        *[stopped, ("OTDResult:DATE?", "2 May"), ("OTDResult:SSOR?", b"#7%07d" % len(NEW) + NEW)],
    ]
    with scripted("viavi-mts4000", *lines("\r\n", "\n", *script)) as otdr:
        otdr.configure(SETUP)
        assert otdr.acquire().sor == NEW


OPWILL = ("MINF?", "MINF OPWILL,OTC2100S-c,A0,20191105,1.0.0.8,210426,210426,A1234")


@pytest.mark.parametrize("second", [NEW, OLD], ids=["new", "old"])
def test_opwill_gets_over_a_stray_answer_and_refuses_an_old_trace(second):
    values = {"WLS": "1550", "STP": "0,20000,0,100,1", "AVG": "1", "ALA": "1,5", "IOR": "1.468000"}
    read = [(f"{key}?", f"{key} {value}") for key, value in values.items()]
    setup = [
        ("LD?", "LD 0"),
        *((f"{key} {value}", "ANS0") for key, value in values.items()),
        *read[:2],
        ("AVG?", "ANS0"),
        OPWILL,
        *read[2:],
    ]
    run = [
        ("LD?", "LD 0"),
        ("LD 1", "ANS0"),
        ("STATUS?", "ANS2"),
        ("STATUS?", "STATUS 0"),
        ("LD?", "LD 1"),
        ("STATUS?", "STATUS 0"),
        ("LD?", "LD 0"),
    ]
    first, last = (("GETFILE?", struct.pack(">I", len(sor)) + sor) for sor in (OLD, second))
    with scripted(
        "opwill-otc2100", *lines("\r\n", "\r\n", OPWILL, OPWILL, *setup, first, *run, last)
    ) as otdr:
        otdr.configure(SETUP)
        if second is NEW:
            assert otdr.acquire().trace.pulse_width_ns == 100
        else:
            with pytest.raises(InstrumentError, match="no new trace"):
                otdr.acquire()


def test_anritsu_fetches_twice_when_the_checksum_is_wrong():
    sor = NEW[:-2] + b"\0\0"
    fetch = [("SENS:TRAC:READY?", "1"), ("TRAC:LOAD:SOR?", b"#4%d" % len(sor) + sor + b"\n")]
    script = [
        *[("*IDN?", "ANRITSU, MT9083A, 6200123456")] * 2,
        ("INST:SEL OTDR_STD;*WAI;INST:STAT ON;*WAI;INST:STAT?", "1"),
        ("SOUR:WAV 1550;*WAI;SOUR:RAN 20;*WAI;SOUR:RES:AVA?", "0, 1, 2"),
        ("SOUR:RES 1;*WAI;SOUR:PULS:AVA?", "10, 20, 50, 100"),
        ("SOUR:PULS 100;*WAI;SOUR:AVER:TIM 5;*WAI;SENS:FIB:IOR 1.468000;*WAI;SENS:TRAC:READY?", "0"),
        ("SENS:TRAC:READY?", "0"),
        ("INIT;*WAI;SENS:TRAC:READY?", "1"),
        *fetch * 2,
    ]
    with scripted("anritsu-mt9083", *lines("\r\n", "\n", *script)) as otdr:
        otdr.configure(SETUP)
        assert otdr.acquire().sor == sor


@pytest.mark.parametrize(("echo", "end"), [(False, "\r\n"), (True, "\r")])
def test_a_one_pump_telecom_module_reports_only_what_it_has(echo, end):
    known = {"PIN": "-Inf dBm", "POUT": "14.9 dBm", "MT": "31.5 °C", "PUMP ILD": "98.2 mA", "DIS": "OFF"}
    known |= {"ALRM LOS1 STA": "ON", "ALRM MTH STA": "OFF"}
    probes = [
        "PUMP 1 ILD",
        "PUMP 2 ILD",
        "PUMP ILD",
        "PIN",
        "POUT",
        "PSIG",
        "GAIN",
        "TILT",
        "VOA 1",
        "MT",
        "PUMP ILD",
        "PUMP TMP",
        "VOA",
    ]
    for alarm in ("LOS", "LOP", "ILD", "TMP", "MTH", "MTL"):
        probes += [f"ALRM {alarm}{n} STA" for n in ([""] if alarm == "MTH" else ["", 1, 2])]
    asked = [
        *probes,
        "DIS",
        "MST",
        "SPLIM 1",
        "PIN",
        "POUT",
        "MT",
        "PUMP ILD",
        "ALRM LOS1 STA",
        "ALRM MTH STA",
    ]
    script = [("VER", f"Configuration: PG1600 <a>b{end}Firmware Vers: 2.1{end}Serial Number: 77")] * 2
    script += [
        (query, f"{query}: {known[query]}" if query in known else "?Unknown command") for query in asked
    ]
    script += [
        ("MODE G 20.00", ""),
        ("MODE", "MODE: G 20.0 dB"),
        ("DUMP 260 1", "104: 0"),
        ("POKE 260 64536", "OK"),
        ("DUMP 260 1", "104: FC18"),
    ]
    script = [(sent, (sent + end) * echo + reply + end + ">") for sent, reply in script]
    with scripted("telecom-edfa", *lines("\r\n", "", *script)) as edfa:
        assert edfa.identity == ("", "PG1600 <a>b", "77", "2.1")
        assert edfa.read() == {
            "pd1_dbm": -99,
            "pd4_dbm": 14.9,
            "case_temperature_c": 31.5,
            "pump1_current_ma": 98.2,
        }
        assert edfa.alarms() == {"los"}
        assert "voa" not in edfa.abilities
        edfa.set_gain(20)
        edfa.write_register(260, 64536)


@contextmanager
def telecom_module(replies, **connection):
    """A module that answers these commands, and refuses any other."""

    def serve(client):
        with client.makefile("rb") as stream:
            for command in stream:
                reply = replies.get(command.decode().strip(), "Error: Unknown command")
                client.sendall(f"{reply}\r\n>".encode())

    listener = Listener(serve)
    try:
        with connect("telecom-edfa", f"TCPIP::127.0.0.1::{listener.port}::SOCKET", **connection) as edfa:
            yield edfa
    finally:
        listener.close()


def test_an_embedded_telecom_module_has_a_catalog_number_nul_bytes_and_a_status():
    replies = {
        "VER": "Firmware Vers: 1.2\r\nSerial Number: 77\r\nCatalog  Num.: EM-17",
        "PIN": "PIN: -1\x002.5 dBm (low)\x00",
        "MODE": "MODE: G 20.0 dB",
        "MST": "MST: LIM RDIS",
    }
    with telecom_module(replies) as edfa:
        assert edfa.identity == ("", "EM-17", "77", "1.2")
        assert edfa.read() == {"pd1_dbm": -12.5}
        assert not edfa.is_on()
        assert edfa.alarms() == {"disabled"}
        replies["MST"] = "MST: LIM"
        assert edfa.is_on()
        assert edfa.alarms() == set()


def test_an_oplink_module_gives_its_identity_and_its_voa_in_its_own_way():
    replies = {
        "PRIVINFO": "Configuration: OA-1\r\nHW version: 3\r\nFirmware Vers: 2.0\r\nSerial Number: 9\r\nPart Number: P",
        "VOA": "VOA SET: 4.5",
        "VOA 1 SET 4.50": "",
        "VOA 1 SET 44.00": "VOA: value out of range",
    }
    with telecom_module(replies) as edfa:
        assert edfa.identity == ("", "OA-1", "9", "2.0")
        assert edfa.read() == {"voa_set_db": 4.5}
        edfa.set_voa(4.5)
        with pytest.raises(RefusedError, match="out of range"):
            edfa.set_voa(44)


def test_a_module_with_two_amplifiers_takes_a_prefix():
    replies = {
        "RX VER": "RX Configuration: PG1600D\r\nRX Firmware Vers: 2.1\r\nRX Serial Number: 77",
        "RX PIN": "RX PIN: -20.0 dBm",
        "TX PIN": "TX PIN: 0.0 dBm",
    }
    with telecom_module(replies, prefix="RX") as edfa:
        assert edfa.identity.model == "PG1600D RX"
        assert edfa.read() == {"pd1_dbm": -20}


def test_amonics_takes_silence_for_absence_and_powers_in_mw():
    model = (":CAL:SYS:MODEL?", "AEDFA-PM-27-R-FA")
    script = [model, (":CAL:SYS:SERIAL?", "21020811")] * 2 + [
        (":READ:MODE:NAMES?", "ACC"),
        (":READ:CH:DRIV:ACC?", "1"),
    ]
    for word, count in {
        "POW:IN": "1",
        "POW:OUT": "1",
        "CUR": "1",
        "TEMP:TEC": "0",
        "TEMP:BOX": "0",
        "TEMP:FC": None,
        "VOLT:PS": "0",
    }.items():
        script += [(f":READ:CH:{word}?", count), model] * (1 if count else 2)
    script += [(":SENS:THRES:ALARM:POW:IN:LOS:CH1?", "0"), model, (":SENS:THRES:ALARM:CUR:OVER?", "0"), model]
    script += [
        (":SENS:POW:IN:CH1?", "0.000000e+00"),
        (":SENS:POW:OUT:CH1?", "1.000000e+02"),
        (":SENS:CUR:CH1?", "3.060000e+02"),
    ]
    limits = {"UNIT": "A", "MIN": "0.000000e+00", "MAX": "2.000000e+00", "STEP": "1.000000e-03"}
    script += [(f":READ:DRIV:{key}:ACC:CH1?", value) for key, value in limits.items()]
    script += [(":DRIV:ACC:CUR:CH1 0.306", None), (":DRIV:ACC:CUR:CH1?", "3.060000e-01")]
    script += [
        (":DRIV:ACC:STAT:CH1 1", None),
        (":DRIV:ACC:STAT:CH1?", "1"),
        (":DRIV:MCTRL 1", None),
        (":DRIV:MCTRL?", "2"),
        (":DRIV:MCTRL?", "1"),
    ]
    with scripted("amonics-aedfa", *lines("\r\n", "\r\n", *script)) as edfa:
        assert edfa.read() == {"pd1_dbm": -99, "pd4_dbm": 20, "pump1_current_ma": 306}
        edfa.set_currents([306])
        edfa.set_on(True)
        with pytest.raises(RefusedError, match="cannot hold a gain"):
            edfa.set_gain(20)
