"""The virtual amplifiers that speak NETCONF: what they answer. They refuse every change."""

from collections.abc import Mapping
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from fiberhil.core.units import Array, from_db, to_db
from fiberhil.instruments.drivers import lumentum
from fiberhil.instruments.drivers.netconf import OPENCONFIG
from fiberhil.instruments.drivers.netconf_connection import BASE, parsed
from fiberhil.instruments.virtual.device import Device
from fiberhil.simulator.edfa import controller

_SLOT_GHZ = 50.0
_MONITOR_NOISE_DB = 0.03
_OPPOSITE_TILT_DB = 6.0  # our choice, for the light that runs the other way
_CARD = "ne=1;chassis=1;card=1"


def _xml(tree: Mapping[str, Any]) -> str:
    """Write a tree as XML. A key is a tag with its attributes, and a list repeats its tag."""
    elements = []
    for tag, content in tree.items():
        name = tag.split()[0]
        entries = content if isinstance(content, list) else [content]
        for entry in entries:
            elements.append(f"<{tag}>{_xml_content(entry)}</{name}>")
    return "".join(elements)


def _xml_content(entry: dict[str, Any] | float | str) -> str:
    if isinstance(entry, dict):
        return _xml(entry)
    if isinstance(entry, str):
        return escape(entry)
    return f"{entry:.2f}"


class NetconfDevice(Device):
    """A NETCONF amplifier. `keys` are those of its table, so that it has the root and the name which a client expects."""

    keys: Mapping[str, Any] = {}

    def power_on(self) -> None:
        self.operations: list[str] = []  # the names of all that it was asked to do

    def trees(self) -> dict[str, Any]:
        raise NotImplementedError

    def respond(self, message: str) -> bytes:
        """Our choice: a filter picks whole trees by their first tag and namespace."""
        request = parsed(message.strip())
        operation = request[0].tag.rpartition("}")[2] if len(request) else ""
        self.operations.append(operation)
        if operation in ("get", "get-config"):
            wanted = {element.tag for element in request.iterfind("*/{*}filter/*")}
            trees = {
                tag: tree
                for tag, tree in self.trees().items()
                if not wanted or parsed(f"<{tag}/>").tag in wanted
            }
            body: dict[str, Any] = {"data": trees}
        elif operation == "close-session":
            body = {"ok": {}}
        else:
            body = {
                "rpc-error": {
                    "error-type": "protocol",
                    "error-tag": "operation-not-supported",
                    "error-severity": "error",
                }
            }
        message_id = quoteattr(request.get("message-id", ""))
        return _xml({f'rpc-reply xmlns="{BASE}" message-id={message_id}': body}).encode()

    @property
    def _holds_power(self) -> bool:
        return bool(self.world.settings["mode"] == controller.POWER)

    @property
    def _output_set_dbm(self) -> float:
        return float(np.nan_to_num(self.world.settings["output_dbm"]))


class OpenConfigAmplifier(NetconfDevice, name="openconfig-amplifier"):
    maker = "OpenConfig"
    model = "amplifier"
    firmware = ""

    def trees(self) -> dict[str, Any]:
        read = self.world.reading
        name = self.keys.get("amplifier", "amp1")
        mode = "CONSTANT_POWER" if self._holds_power else "CONSTANT_GAIN"
        config = {
            "name": name,
            "enabled": str(self.world.pumps_enabled).lower(),
            f'amp-mode xmlns:oc-opt-amp="{OPENCONFIG}"': f"oc-opt-amp:{mode}",
            f'type xmlns:oc-opt-amp="{OPENCONFIG}"': "oc-opt-amp:EDFA",
            "target-gain": read("gain_set_db"),
            "target-gain-tilt": read("tilt_set_db"),
            "target-output-power": self._output_set_dbm,
        }
        features = {
            "input-power-total": "pd1_dbm",
            "output-power-total": "pd4_dbm",
            "actual-gain": "gain_db",
            "laser-bias-current": "pump1_current_ma",
            "optical-return-loss": "return_loss_db",
        }
        state = config | {leaf: {"instant": read(feature)} for leaf, feature in features.items()}
        namespace = self.keys.get("namespace", OPENCONFIG)
        amplifiers = {"amplifiers": {"amplifier": {"name": name, "config": config, "state": state}}}
        tree: dict[str, Any] = {f"optical-amplifier xmlns={quoteattr(namespace)}": amplifiers}
        for container in filter(None, reversed(self.keys.get("root", "").split("/"))):
            tree = {f"{container} xmlns={quoteattr(self.keys.get('root_namespace', namespace))}": tree}
        return tree


class LumentumRoadm20(NetconfDevice, name="lumentum-roadm20"):
    """Our choice: it lists one of its two amplifiers, and its currents are in mA."""

    maker = "Lumentum"
    model = "ROADM-20"
    firmware = ""

    def trees(self) -> dict[str, Any]:
        read = self.world.reading
        is_booster = not self.keys.get("amplifier", "").lower().startswith("pre")
        config = {
            "lotee:maintenance-state": "in-service" if self.world.pumps_enabled else "out-of-service",
            "lotee:control-mode": "constant-power" if self._holds_power else "constant-gain",
            "lotee:target-gain": read("gain_set_db"),
            "lotee:target-power": self._output_set_dbm,
            "lotee:target-gain-tilt": read("tilt_set_db"),
        }
        voa = {
            "voa-input-power": read("pd2_dbm"),
            "voa-output-power": read("pd3_dbm"),
            "voa-attentuation": read("voa_loss_db"),  # spelled as the unit does
        }
        state = {
            "entity-description": "Booster" if is_booster else "Pre-amplifier",
            "input-power": read("pd1_dbm"),
            "output-power": read("pd4_dbm"),
            "measured-gain": read("gain_db"),
            "optical-return-loss": read("return_loss_db"),
            "voas": {"voa": voa},
            "pumps": {"pump": [self._pump_entry("1"), self._pump_entry("2")]},
            "erbium-coils": {"erbium-coil": {"erbium-temperature": read("coil_temperature_c")}},
        }
        edfa = {
            "dn": f"{_CARD};edfa={1 if is_booster else 2}",
            "config": config,
            "state": state,
        }
        monitors, connections = self._channel_entries(is_booster)
        return {
            f'edfas xmlns="{lumentum.EDFAS}" xmlns:lotee="{lumentum.EDFAS}"': {"edfa": edfa},
            f'monitored-channels xmlns="{lumentum.MONITORS}"': {"monitored-channel": monitors},
            f'connections xmlns="{lumentum.CONNECTIONS}"': {"connection": connections},
        }

    def _pump_entry(self, number: str) -> dict[str, Any]:
        return {
            "id": number,
            "pump-current": self.world.reading(f"pump{number}_current_ma"),
            "tec-current": self.world.reading(f"pump{number}_tec_current_ma"),
            "tec-temperature": self.world.reading(f"pump{number}_temperature_c"),
        }

    def _channel_entries(self, is_booster: bool) -> tuple[list[Any], list[Any]]:
        """Port 6201 and module 1 face the booster, and port 3101 and module 2 the preamplifier.

        The other direction carries other light of the same total as this amplifier's input. One slot is unlit.
        """
        channel_ghz = 1e3 * self.world.light("input").channel_thz
        centers_ghz = [*channel_ghz.tolist(), float(channel_ghz.max()) + _SLOT_GHZ]
        input_mw = self._slot_powers_mw("input")
        output_mw = self._slot_powers_mw("output")
        opposite_mw = from_db(np.linspace(0, _OPPOSITE_TILT_DB, len(input_mw)))
        opposite_mw *= input_mw.sum() / opposite_mw.sum()
        ports_mw = {6201: opposite_mw, 3101: input_mw}
        modules_mw = {1: opposite_mw, 2: output_mw}
        if is_booster:
            ports_mw = {6201: output_mw, 3101: opposite_mw}
            modules_mw = {1: input_mw, 2: opposite_mw}

        monitors = []
        connections = []
        bands = [{"start-freq": ghz - _SLOT_GHZ / 2, "end-freq": ghz + _SLOT_GHZ / 2} for ghz in centers_ghz]
        for port, powers_mw in ports_mw.items():
            for place, reading in enumerate(self._monitored(powers_mw)):
                state = bands[place] | reading | {"measured-frequency": centers_ghz[place]}
                monitors.append({"dn": f"{_CARD};port={port};monitored-channel={place + 1}", "state": state})
        for module, powers_mw in modules_mw.items():
            attributes = {1: "output-channel-attributes", 2: "input-channel-attributes"}[module]
            for place, reading in enumerate(self._monitored(powers_mw)):
                state = bands[place] | {attributes: reading}
                connections.append({"dn": f"{_CARD};module={module};connection={place + 1}", "state": state})
        return monitors, connections

    def _slot_powers_mw(self, side: str) -> Array:
        """A monitor reads the channel and the ASE in its slot."""
        light = self.world.light(side)
        ase_mw_per_thz = np.interp(light.channel_thz, light.ase_thz, light.ase_mw_per_thz)
        return light.channel_mw + ase_mw_per_thz * _SLOT_GHZ / 1e3

    def _monitored(self, powers_mw: Array) -> list[dict[str, Any]]:
        """Return a reading for each slot, to a tenth of a dB, and then one for the unlit slot."""
        levels_dbm = to_db(np.append(powers_mw, 0).clip(from_db(lumentum.UNLIT_DBM)))
        readings_dbm = self.world.rng.normal(levels_dbm, _MONITOR_NOISE_DB).round(1)
        return [{"power": power_dbm, "valid-data": "true"} for power_dbm in readings_dbm.tolist()]
