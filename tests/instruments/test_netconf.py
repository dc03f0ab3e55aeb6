"""Amplifiers in service. The replies here are written from the models' descriptions, and served by our SSH server."""

import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from fiberhil.core.errors import InstrumentError, LinkError
from fiberhil.diagnosis.twins.amplifier.recorded_channels import recorded_channels
from fiberhil.instruments.drivers import base, connect, netconf_connection
from fiberhil.instruments.drivers.netconf_connection import parsed
from fiberhil.simulator.edfa import Operation, controller
from tests.instruments.helpers import keep_only_the_amplifier

LUMENTUM = {"driver": "lumentum-roadm20", "timeout_s": 5}
OPENCONFIG = {"driver": "openconfig-amplifier", "timeout_s": 5}
LOG = 'campaign = "log"\nruns = 1\npolls = 8\nwindow = 4\n'
JUNIPER = """<open-optical-device xmlns="http://org/openroadm/device"><optical-amplifier><amplifiers>
<amplifier><name>ba</name><state><input-power-total><instant>-3.00</instant></input-power-total></state></amplifier>
<amplifier><name>ab</name>
<config><amp-mode xmlns:x="urn:x">x:CONSTANT_GAIN</amp-mode><target-gain>17.5</target-gain></config>
<state><enabled>true</enabled><input-power-total><avg>0</avg><instant>-12.34</instant></input-power-total>
<output-power-total><instant>5.25</instant></output-power-total>
<laser-bias-current><instant>211.5</instant></laser-bias-current>
</state></amplifier></amplifiers></optical-amplifier></open-optical-device>"""
CHANNEL = """<monitored-channel><dn>ne=1;chassis=1;card=1;port={};monitored-channel={}</dn><state><power>{}</power>
<start-freq>{}</start-freq><end-freq>{}</end-freq><valid-data>{}</valid-data></state></monitored-channel>"""
CONNECTION = """<connection><dn>ne=1;chassis=1;card=1;module={};connection={}</dn><state><start-freq>{}</start-freq>
<end-freq>{}</end-freq><input-channel-attributes><power>{}</power><valid-data>true</valid-data></input-channel-attributes>
<output-channel-attributes><power>{}</power><valid-data>true</valid-data></output-channel-attributes></state></connection>"""
# The booster has one channel of 50 GHz and one of 100 GHz. The preamplifier's input has the same total as the booster's.
CHANNELS = [
    (6201, 1, -4.9, 191325, 191375, "true"),
    (6201, 2, -7, 191375, 191425, "true"),
    (6201, 3, -7, 191425, 191475, "true"),
    (6201, 4, -22, 191475, 191525, "true"),  # only ASE
    (6201, 5, 9, 191525, 191575, "false"),
    (3101, 1, -20, 191325, 191375, "true"),
    (3101, 4, -30.2, 191475, 191525, "true"),
]
CONNECTIONS = [
    (1, 1, 191325, 191375, -10, -23),
    (1, 2, 191375, 191475, -10, -22.5),
    (1, 3, 191475, 191525, -30.1, -29.8),
    (1, 4, 191525, 191575, -10, -20),
    (2, 1, 191325, 191375, 1, -6),
    (2, 2, 191475, 191525, -19, -26),
]
ROADM = f"""<edfas xmlns="http://www.lumentum.com/lumentum-ote-edfa" xmlns:lotee="http://www.lumentum.com/lumentum-ote-edfa">
<edfa><dn>ne=1;chassis=1;card=1;edfa=2</dn><state><input-power>-20.1</input-power><output-power>1.4</output-power></state></edfa>
<edfa><dn>ne=1;chassis=1;card=1;edfa=1</dn><config><lotee:control-mode>constant-gain</lotee:control-mode>
<lotee:maintenance-state>in-service</lotee:maintenance-state><lotee:target-gain>18.00</lotee:target-gain></config>
<state><input-power>-19.9</input-power><output-power>-0.8</output-power>
<voas><voa><voa-attentuation>6.45</voa-attentuation></voa></voas><pumps>
<pump><id>2</id><pump-current>0.2</pump-current></pump><pump><id>1</id><pump-current>0.1</pump-current></pump></pumps></state></edfa>
</edfas><monitored-channels xmlns="http://www.lumentum.com/lumentum-ote-monitored-channel">
{"".join(CHANNEL.format(*channel) for channel in CHANNELS)}</monitored-channels>
<connections xmlns="http://www.lumentum.com/lumentum-ote-connection">
{"".join(CONNECTION.format(*connection) for connection in CONNECTIONS)}</connections>"""


@pytest.fixture(autouse=True)
def no_agent(monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(base, "_FIRST_PAUSE_S", 0)


@pytest.fixture
def answering(serve):
    """Connect to a unit that gives this data to every request, and list the requests."""

    @contextmanager
    def call(table, data, prolog="", **keys):
        bench = serve(edfa=table)
        asked = []

        def respond(message):
            request = parsed(message.strip())
            asked.append(request)
            head = f'<rpc-reply xmlns="urn:ietf:params:xml:ns:netconf:base:1.0" message-id="{request.get("message-id")}">'
            return f"{prolog}{head}<data>{data}</data></rpc-reply>".encode()

        bench.wires["edfa"].device.respond = respond
        with connect(table["driver"], bench.addresses["edfa"], **bench.keys["edfa"], **keys) as edfa:
            yield edfa, asked

    return call


def test_openconfig_under_another_root(answering):
    keys = {"root": "open-optical-device", "namespace": "http://org/openroadm/device", "amplifier": "ab"}
    with answering(OPENCONFIG, JUNIPER, **keys) as (edfa, asked):
        assert edfa.read() == {
            "gain_set_db": 17.5,
            "pd1_dbm": -12.34,
            "pd4_dbm": 5.25,
            "pump1_current_ma": 211.5,
        }
        assert edfa.is_on()
        assert edfa.alarms() == set()
    path = "{*}get/{*}filter/{http://org/openroadm/device}open-optical-device/{http://org/openroadm/device}optical-amplifier"
    assert all(request.find(path) is not None for request in asked)


@pytest.mark.parametrize(
    ("keys", "currents"),
    [({}, {}), ({"current_unit": "A"}, {"pump1_current_ma": 100, "pump2_current_ma": 200})],
)
def test_a_lumentums_currents_count_only_in_a_known_unit(answering, keys, currents):
    with answering(LUMENTUM, ROADM, amplifier="booster", **keys) as (edfa, _):
        assert (
            edfa.read()
            == {"pd1_dbm": -19.9, "pd4_dbm": -0.8, "gain_set_db": 18, "voa_loss_db": 6.45} | currents
        )
        assert bool(edfa.notes) != bool(currents)


@pytest.mark.parametrize(
    ("amplifier", "expected"),
    [("booster", [[191.35, 191.425], [-23, -22.5], [-4.9, -3.99]]), ("preamplifier", [[191.35], [-20], [1]])],
)
def test_a_lumentums_channels_are_those_of_its_own_direction(answering, amplifier, expected):
    with answering(LUMENTUM, ROADM, amplifier=amplifier) as (edfa, _):
        assert np.array(edfa.channel_powers()) == pytest.approx(np.array(expected), abs=0.001)


def test_channels_that_do_not_add_up_to_the_total_are_not_kept(answering):
    with answering(LUMENTUM, ROADM.replace(">-19.9<", ">-12<"), amplifier="booster") as (edfa, _):
        assert edfa.channel_powers() is None
        assert "No channel powers" in edfa.notes[-1]


def openconfig(**leaves):
    """A number becomes a measurement, and text a plain leaf."""
    state = ""
    for name, value in leaves.items():
        tag = name.replace("_", "-")
        content = value if isinstance(value, str) else f"<instant>{value}</instant>"
        state += f"<{tag}>{content}</{tag}>"
    return (
        '<optical-amplifier xmlns="http://openconfig.net/yang/optical-amplfier"><amplifiers>'
        f"<amplifier><name>a</name><state>{state}</state></amplifier></amplifiers></optical-amplifier>"
    )


def test_openconfig_bands_stand_in_for_the_totals(answering):
    data = openconfig(input_power_c_band=-13, input_power_l_band=-13, output_power_c_band=10)
    with answering(OPENCONFIG, data) as (edfa, _):
        assert edfa.read() == {"pd1_dbm": -9.99, "pd4_dbm": 10}


@pytest.mark.parametrize(
    ("leaves", "message"),
    [
        ({"actual_gain": 20}, "neither its input nor its output"),
        ({"output_power_total": 3, "type": "oc-opt-amp:BACKWARD_RAMAN"}, "only an EDFA"),
    ],
)
def test_an_openconfig_unit_that_cannot_be_judged_is_not_ok(answering, leaves, message):
    with pytest.raises(InstrumentError, match=message), answering(OPENCONFIG, openconfig(**leaves)):
        pass


def test_a_log_in_constant_power_is_judged_against_its_target(fiberhil, run, serve):
    world = serve(edfa=OPENCONFIG).world
    world.settings["mode"] = controller.POWER
    world.settings["output_dbm"] = 17
    world.registers["output_limit_dbm"] = 14
    assert run(LOG).status == 0
    assert library.read("a.h5").read("series/output_dbm").tolist() == [17] * 8
    assert "target-missed" in fiberhil("diagnose a.h5 --json").out


@pytest.mark.parametrize(
    ("data", "prolog", "message"),
    [
        (ROADM, '<!DOCTYPE r [<!ENTITY a "1">]>', "document type"),
        (ROADM + " " * 30_000, "", "over the limit of 20,000"),
    ],
    ids=["entities", "size"],
)
def test_a_reply_with_entities_or_past_the_limit_is_refused(answering, monkeypatch, data, prolog, message):
    monkeypatch.setattr(netconf_connection, "MAX_REPLY_BYTES", 20_000)
    with pytest.raises(LinkError, match=message), answering(LUMENTUM, data, prolog, amplifier="booster"):
        pass


def test_plain_ncclient_reads_the_virtual_unit_and_cannot_change_it(serve):
    from ncclient import manager
    from ncclient.operations import RPCError

    bench = serve(edfa=OPENCONFIG)
    login = {
        "username": "a",
        "password": "b",
        "hostkey_b64": bench.keys["edfa"]["host_key"].split()[1],
        "look_for_keys": False,
    }
    with manager.connect(
        host="127.0.0.1", port=bench.wires["edfa"].device.tcp_port, allow_agent=False, **login
    ) as session:
        data = session.get(
            ("subtree", '<optical-amplifier xmlns="http://openconfig.net/yang/optical-amplfier"/>')
        ).data_ele
        assert float(data.findtext(".//{*}output-power-total/{*}instant")) == pytest.approx(15, abs=0.2)
        with pytest.raises(RPCError):
            session.edit_config('<config xmlns="urn:ietf:params:xml:ns:netconf:base:1.0"/>', target="running")


def test_a_unit_is_only_ever_read_and_its_password_is_kept_nowhere(fiberhil, run, serve, monkeypatch):
    monkeypatch.setenv("FIBERHIL_NETCONF_PASSWORD", "s3cret-word")
    bench = serve(edfa=LUMENTUM)
    outcomes = [
        fiberhil("bench check bench.toml --json --log log.jsonl"),
        run(LOG, "--log log.jsonl"),
        fiberhil("bench restore bench.toml --log log.jsonl"),
        run('campaign = "sweep"\ngain_db = 24\ninput_dbm = -15', "--force"),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 2]
    assert "only read" in outcomes[-1].err
    assert set(bench.wires["edfa"].device.operations) == {"get"}
    assert bench.world.pumps_enabled
    assert "pump1_current_ma" not in library.read("a.h5").description.feature_names
    kept = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(b"s3cret" in content for content in kept)
    assert not any("s3cret" in outcome.out + outcome.err for outcome in outcomes)
    monkeypatch.setenv("FIBERHIL_NETCONF_PASSWORD", "wrong")
    assert "refuses the login" in fiberhil("bench check bench.toml").out
    Path("b.toml").write_text(
        '[edfa]\ndriver = "lumentum-roadm20"\naddress = "netconf://me:s3cret@127.0.0.1:1"'
    )
    refusal = fiberhil("bench check b.toml").err
    assert "no password" in refusal
    assert "s3cret" not in refusal


def test_an_unknown_or_another_host_key_is_refused(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    bench = serve(edfa=OPENCONFIG)
    other = serve(edfa=OPENCONFIG)
    for keys, message in (({}, "not in known_hosts"), (other.keys["edfa"], "not the bench file's host_key")):
        with pytest.raises(InstrumentError, match=message):
            connect("openconfig-amplifier", bench.addresses["edfa"], **keys)
    assert bench.wires["edfa"].device.operations == []
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(
        f"[127.0.0.1]:{bench.wires['edfa'].device.tcp_port} {bench.keys['edfa']['host_key']}\n"
    )
    with connect("openconfig-amplifier", bench.addresses["edfa"]) as edfa:
        assert edfa.is_on()


@pytest.mark.parametrize("amplifier", ["booster", "preamplifier"])
def test_the_virtual_lumentums_log_holds_the_true_channel_gains(run, serve, amplifier):
    world = serve(edfa=LUMENTUM | {"amplifier": amplifier}).world
    assert run(LOG).status == 0
    records = recorded_channels(library.read("a.h5"))
    true_db = world.amplifier.steady_state(Operation()).channel_gain_db
    assert (records.output_dbm - records.input_dbm).mean(axis=0) == pytest.approx(true_db, abs=0.1)


def test_a_lumentums_log_is_enough_for_a_twin(fiberhil, run, serve):
    Path("unit.toml").write_text("unit = 5")
    bench = serve(edfa=LUMENTUM | {"current_unit": "mA"}, virtual={"amplifier": Path("unit.toml").absolute()})
    assert run(LOG).status == 0
    assert fiberhil("fit a.h5 -o twin.toml").status == 0
    true = bench.world.amplifier.steady_state(Operation())
    assert library.simulate("twin.toml").healthy.channel_gain_db == pytest.approx(
        true.channel_gain_db, abs=0.15
    )


def test_monitor_names_a_fault_against_the_units_own_log(fiberhil, run, serve):
    bench = serve(edfa=LUMENTUM | {"current_unit": "mA"})
    keep_only_the_amplifier()
    assert run(LOG + "poll_s = 0").status == 0
    assert fiberhil("diagnose a.h5 --json").json[0]["verdict"] == "pass"
    bench.inject(fault="pump2", severity_db=2)
    outcome = fiberhil("monitor bench.toml --reference a.h5 --polls 3 --interval-s 0")
    assert [json.loads(line)["kind"] for line in outcome.out.splitlines()] == ["pump2/pd4/passive4"]
