import io
import json
import socket
import subprocess
import sys
from importlib.metadata import EntryPoint

import numpy as np
import pytest
import pyvisa
from pyvisa_py.protocols.rpc import RPCError

from benchmarks.benches import SPEED
from benchmarks.emulation import gaps
from fiberhil.core.errors import InputError, LinkError, RefusedError
from fiberhil.core.faults import COMPONENTS
from fiberhil.core.telemetry import FEATURES
from fiberhil.instruments import drivers
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.roles import OtdrSetup
from fiberhil.instruments.virtual.wire import Wire

WIRES = pytest.mark.parametrize("pty", [False, True], ids=["tcp", "pty"])
DEFAULTS = {
    "edfa": "telecom-edfa",
    "attenuator": "hp-8156a",
    "switch": "dicon-gp600",
    "power_meter": "thorlabs-pm100",
}


def driver(bench, role, name=None):
    return drivers.connect(name or DEFAULTS[role], bench.addresses[role], Clock(SPEED), timeout_s=0.3)


def bare(bench, role, **terminations):
    return pyvisa.ResourceManager("@py").open_resource(
        bench.addresses[role], **{"read_termination": "\n"} | terminations
    )


@WIRES
def test_the_instruments_share_one_light(serve, pty):
    bench = serve(pty)
    with (
        driver(bench, "attenuator") as attenuator,
        driver(bench, "edfa") as edfa,
        driver(bench, "power_meter") as meter,
    ):
        attenuator.set_attenuation(25)
        edfa.set_gain(30)
        assert edfa.read(["pd1_dbm", "gain_db"]) == pytest.approx({"pd1_dbm": -20, "gain_db": 30}, abs=0.05)
        bench.inject(fault="pd4", severity_db=2)
        assert meter.power_dbm() - edfa.read()["pd4_dbm"] == pytest.approx(2, abs=0.05)
        attenuator.set_open(False)
        assert (edfa.alarms(), meter.power_dbm() < -60) == ({"los"}, True)
        assert all(unit.identity.serial.startswith("VIRTUAL-") for unit in (attenuator, edfa, meter))


@pytest.mark.parametrize(
    ("name", "pty"),
    [("viavi-mts4000", False), ("viavi-mts4000", True), ("opwill-otc2100", False), ("anritsu-mt9083", False)],
)
def test_the_switch_picks_the_otdrs_link(serve, name, pty):
    bench = serve(pty, otdr={"driver": name})
    with driver(bench, "otdr", name) as otdr, driver(bench, "switch") as switch:
        otdr.configure(OtdrSetup(1310, 500, otdr.range_for(20), 10))
        switch.select(4)
        cut = otdr.acquire().trace
        switch.select(1)
        bench.inject(link="garbage", role="otdr", after=1)
        whole = otdr.acquire().trace
        bench.inject(fault="cut", position_m=3000)
        ends_m = [trace.events[-1].position_m for trace in (cut, whole, otdr.acquire().trace)]
        assert ends_m == pytest.approx([8250, 15_000, 3000], abs=0.1)
        assert (whole.origin, whole.wavelength_nm, otdr.identity.virtual) == ("simulated", 1310, True)
        with pytest.raises(RefusedError):
            otdr.configure(OtdrSetup(1550, 70, otdr.range_for(20), 10))


def test_the_viavi_is_found_through_its_platform_port(serve, monkeypatch):
    bench = serve()
    platform, log = Wire(bench.wires["otdr"].device, False, 0, 0), io.StringIO()
    platform_port = platform.address.split("::")[2]
    platform.device.tcp_port = int(bench.addresses["otdr"].split("::")[2])
    monkeypatch.setattr("fiberhil.instruments.drivers.viavi.PLATFORM_PORT", platform_port)
    with drivers.connect("viavi-mts4000", platform.address, Clock(SPEED), timeout_s=0.3, log=log) as otdr:
        assert otdr.connection.address == bench.addresses["otdr"]
        bench.inject(link="disconnect", role="otdr")
        otdr.configure(OtdrSetup(1550, 100, 20, 5))
        trace = otdr.acquire().trace
        assert (log.getvalue().count("MOD:FUNC:PORT?"), len(platform._listener._clients)) == (2, 1)
    platform.close()
    with bare(bench, "otdr") as plain:
        offset_db, scale_db = (float(plain.query(f"CUR:{word}?")) for word in ("YOFF", "YSC"))
        raw = np.frombuffer(bytes.fromhex(plain.query("curve:buffer?")[9:]), ">i2")
        np.testing.assert_allclose(offset_db + scale_db * raw, trace.level_db, atol=0.002)
        assert plain.query("TAB:LIN? 3").startswith("3,Reflection,10.000,0.300,-50.000,0.190")


@WIRES
@pytest.mark.parametrize("link", ["delay", "garbage", "disconnect"])
@pytest.mark.parametrize("name", ["telecom-edfa", "amonics-aedfa"])
def test_after_a_bad_reply_each_reading_is_its_own(serve, pty, link, name):
    bench = serve(pty, edfa={"driver": name})
    with driver(bench, "edfa", name) as edfa:
        edfa.set_currents([150, 250])
        edfa.set_on(True)
        bench.inject(link=link, seconds=0.8 * (link == "delay"), after=1)
        wanted = {"pd1_dbm": -10, "pump1_current_ma": 150, "pump2_current_ma": 250, "case_temperature_c": 25}
        assert [edfa.read(wanted), edfa.read(wanted)] == [pytest.approx(wanted, abs=0.8)] * 2
        assert not bench.wires["edfa"].faults


@pytest.mark.parametrize("error", [ValueError("USB"), RuntimeError("HiSLIP"), RPCError("VXI-11")], ids=str)
@pytest.mark.parametrize("call", ["write_raw", "read_bytes"])
def test_any_failure_of_the_transport_is_retried(serve, monkeypatch, error, call):
    kind, errors = pyvisa.resources.MessageBasedResource, [error]
    sound = getattr(kind, call)

    def failing_once(*arguments, **keywords):
        if errors:
            raise errors.pop()
        return sound(*arguments, **keywords)

    with driver(serve(), "attenuator") as attenuator:
        monkeypatch.setattr(kind, call, failing_once)
        assert (attenuator.attenuation_db(), errors) == (15, [])


@pytest.mark.parametrize(
    ("name", "span_km", "range_km"),
    [
        ("viavi-mts4000", 20.24, 20),
        ("viavi-mts4000", 21, 40),
        ("anritsu-mt9083", 25.55, 25),
        ("anritsu-mt9083", 20, 25),
        ("opwill-otc2100", 80.017, 80.017),
    ],
)
def test_a_span_leads_to_a_range_that_the_otdr_has(serve, name, span_km, range_km):
    with drivers.connect(name, serve(otdr={"driver": name}).addresses["otdr"]) as otdr:
        assert otdr.range_for(span_km) == range_km
        assert otdr.connection.timeout_s == (5 if "anritsu" in name else 10)


def test_a_refused_port_and_a_bad_address_are_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(LinkError, match="Connection refused"):
            drivers.connect("hp-8156a", f"TCPIP::127.0.0.1::{unused.getsockname()[1]}::SOCKET")
    with pytest.raises(InputError, match="no VISA address"):
        drivers.connect("hp-8156a", "localhost:5025")


def test_a_serial_resource_on_a_socket_works(serve):
    port = serve().addresses["attenuator"].split("::")[2]
    with drivers.connect("hp-8156a", f"ASRLsocket://127.0.0.1:{port}::INSTR") as attenuator:
        assert attenuator.attenuation_db() == 15


def test_hardware_never_gets_a_faster_clock(serve):
    bench = serve()
    bench.world.serial = "3328G01234"
    with driver(bench, "attenuator") as attenuator:
        assert attenuator.clock.speed == 1


def test_scpi_takes_any_spelling(serve):
    with bare(serve(), "attenuator") as plain:
        plain.write(":input:attenuation 7.5DB;WAV 1310nm;:OUTP OFF")
        assert [
            float(part) for part in plain.query("INP:ATT?;INP:WAV?;OUTP:STAT?;INP:ATT? MAX").split(";")
        ] == [7.5, 1.31e-6, 0, 60]
        plain.write("INP:ATT 61;NONSENSE")
        assert [plain.query(query)[:4] for query in ("*ESR?", "SYST:ERR?", "SYST:ERR?", "SYST:ERR?")] == [
            "48",
            "-222",
            "-113",
            '+0,"',
        ]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_pymeasures_pm100_driver_works(serve):
    thorlabs = pytest.importorskip("pymeasure.instruments.thorlabs")
    address = serve().addresses["power_meter"]
    meter = thorlabs.ThorlabsPM100USB(
        address, visa_library="@py", read_termination="\n", write_termination="\n"
    )
    assert meter.power == pytest.approx(10**1.509 / 1e3, rel=0.01)
    meter.wavelength = 1310
    assert (meter.wavelength, meter.wavelength_max) == (1310, 1700)
    meter.adapter.close()


def test_python_ivis_8156a_driver_works(serve):
    agilent = pytest.importorskip("ivi.agilent")
    bench = serve()
    with bare(bench, "attenuator") as plain:

        class Link:
            read_raw, clear = staticmethod(lambda count=-1: plain.read_raw()), staticmethod(lambda: None)
            write_raw = staticmethod(lambda data: plain.write_raw(data + b"\n"))

        attenuator = agilent.agilent8156A(Link(), cache=False)
        attenuator.attenuation, attenuator.wavelength = 12.5, 1.55e-6
        assert (attenuator.attenuation, attenuator.identity.instrument_model) == (12.5, "HP8156A")
        assert attenuator.utility.error_query() == (0, "No error")
    assert bench.world.attenuation_db == 12.5


@pytest.mark.parametrize("fault", COMPONENTS)
def test_registers_imitate_each_fault_but_for_a_pumps_own_heat(fault):
    largest, output_db = gaps(fault, [(22, -5, 0.5), (30, -25, 2.0)])
    moved = {
        feature.name
        for feature, gap in zip(FEATURES, largest, strict=True)
        if gap > max(feature.resolution, 0.011)
    }
    assert all(any(word in name for word in ("voltage", "tec", "supply")) for name in moved)
    assert bool(moved) == fault.startswith("pump")
    assert output_db == pytest.approx(2 * (fault == "passive4"), abs=0.01)


def test_another_package_can_add_a_driver(monkeypatch, fiberhil):
    entry = EntryPoint("acme-voa", "fiberhil.instruments.drivers.hp8156a:Hp8156a", drivers.GROUP)
    monkeypatch.setattr(drivers, "entry_points", lambda group: [entry] * (group == "fiberhil.drivers"))
    rows = fiberhil("list drivers --json").json
    assert (len(rows), rows[0]["name"], rows[0]["role"]) == (16, "acme-voa", "attenuator")


def test_serve_prints_its_addresses_and_takes_injections(fiberhil):
    command = [sys.executable, "-m", "fiberhil", "bench", "serve", "-o", "bench.toml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert list(json.loads(server.stdout.readline())) == [
                "otdr",
                "edfa",
                "attenuator",
                "switch",
                "power_meter",
                "spectrum_analyzer",
            ]
            assert fiberhil("bench inject bench.toml --fault passive1 --severity 3").status == 0
            assert "did you mean 'pump1'" in fiberhil("bench inject bench.toml --fault pmup1").err
            edfa = fiberhil("bench check bench.toml --json").json[1]
            assert edfa["readings"]["pd1_dbm"] == pytest.approx(-13, abs=0.05)
        finally:
            server.terminate()
    assert server.returncode == 0
