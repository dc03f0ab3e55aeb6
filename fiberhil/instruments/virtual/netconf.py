"""The virtual amplifiers that speak NETCONF: what they answer. They refuse every change."""

from collections.abc import Mapping
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from fiberhil.core.units import to_db
from fiberhil.instruments.drivers.netconf import LUMENTUM, LUMENTUM_CHANNELS, OPENCONFIG
from fiberhil.instruments.drivers.netconf_connection import parsed
from fiberhil.instruments.virtual.device import Device
from fiberhil.simulator.edfa import controller

BASE = "urn:ietf:params:xml:ns:netconf:base:1.0"
_SLOT_GHZ, _FLOOR_DBM, _MONITOR_NOISE_DB = 50.0, -50.0, 0.03
_MONITOR_PORTS = {"input": 3101, "output": 6201}  # our choice


def _xml(tree: Mapping[str, Any]) -> str:
    """A key is a tag with its attributes. A list repeats its tag, and a number has two decimals."""
    parts = []
    for tag, content in tree.items():
        for one in content if isinstance(content, list) else [content]:
            text = (
                _xml(one)
                if isinstance(one, dict)
                else f"{one:.2f}"
                if isinstance(one, float)
                else escape(one)
            )
            parts.append(f"<{tag}>{text}</{tag.split()[0]}>")
    return "".join(parts)


class NetconfDevice(Device):
    """`keys` are those of its table in the bench file, so that it has the root and the name that are asked for."""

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
            wanted = {one.tag for one in request.iterfind("*/{*}filter/*")}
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
        return _xml(
            {f'rpc-reply xmlns="{BASE}" message-id={quoteattr(request.get("message-id", ""))}': body}
        ).encode()

    @property
    def _holds_power(self) -> bool:
        return bool(self.world.settings["mode"] == controller.POWER)


class OpenConfigAmplifier(NetconfDevice, name="openconfig-amplifier"):
    maker, model, firmware = "OpenConfig", "amplifier", ""

    def trees(self) -> dict[str, Any]:
        read, name = self.world.reading, self.keys.get("amplifier", "amp1")
        config = {
            "name": name,
            "enabled": str(self.world.pumps_enabled).lower(),
            f'amp-mode xmlns:oc-opt-amp="{OPENCONFIG}"': f"oc-opt-amp:CONSTANT_{'POWER' if self._holds_power else 'GAIN'}",
            "target-gain": read("gain_set_db"),
            "target-gain-tilt": read("tilt_set_db"),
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
    """Our choice: it has one of its two amplifiers, with a monitor on each side, and its currents are in mA."""

    maker, model, firmware = "Lumentum", "ROADM-20", ""

    def trees(self) -> dict[str, Any]:
        read, is_booster = self.world.reading, not self.keys.get("amplifier", "").lower().startswith("pre")
        config = {
            "lotee:maintenance-state": "in-service" if self.world.pumps_enabled else "out-of-service",
            "lotee:control-mode": "constant-power" if self._holds_power else "constant-gain",
            "lotee:target-gain": read("gain_set_db"),
            "lotee:target-gain-tilt": read("tilt_set_db"),
        }
        voa = {
            "voa-input-power": read("pd2_dbm"),
            "voa-output-power": read("pd3_dbm"),
            "voa-attentuation": read("voa_loss_db"),
        }
        leaves = {
            "pump-current": "current_ma",
            "tec-current": "tec_current_ma",
            "tec-temperature": "temperature_c",
        }
        state = {
            "entity-description": "Booster" if is_booster else "Pre-amplifier",
            "input-power": read("pd1_dbm"),
            "output-power": read("pd4_dbm"),
            "measured-gain": read("gain_db"),
            "optical-return-loss": read("return_loss_db"),
            "voas": {"voa": voa},
            "pumps": {
                "pump": [
                    {"id": n} | {leaf: read(f"pump{n}_{name}") for leaf, name in leaves.items()} for n in "12"
                ]
            },
            "erbium-coils": {"erbium-coil": {"erbium-temperature": read("coil_temperature_c")}},
        }
        edfa = {
            "dn": f"ne=1;chassis=1;card=1;edfa={1 if is_booster else 2}",
            "config": config,
            "state": state,
        }
        channels = [one for side in _MONITOR_PORTS for one in self._channels(side)]
        return {
            f'edfas xmlns="{LUMENTUM}" xmlns:lotee="{LUMENTUM}"': {"edfa": edfa},
            f'monitored-channels xmlns="{LUMENTUM_CHANNELS}"': {"monitored-channel": channels},
        }

    def _channels(self, side: str) -> list[dict[str, Any]]:
        """A monitor reads the channel and the ASE in its slot, to a tenth of a dB."""
        light = self.world.light(side)
        power_mw = (
            light.channel_mw
            + np.interp(light.channel_thz, light.ase_thz, light.ase_mw_per_thz) * _SLOT_GHZ / 1e3
        )
        power_dbm = (
            self.world.rng.normal(to_db(power_mw.clip(1e-9)), _MONITOR_NOISE_DB).round(1).clip(_FLOOR_DBM)
        )
        return [
            {
                "dn": f"ne=1;chassis=1;card=1;port={_MONITOR_PORTS[side]};monitored-channel={number}",
                "state": {
                    "power": dbm,
                    "measured-frequency": ghz,
                    "start-freq": ghz - _SLOT_GHZ / 2,
                    "end-freq": ghz + _SLOT_GHZ / 2,
                    "valid-data": "true",
                },
            }
            for number, (ghz, dbm) in enumerate(
                zip((1e3 * light.channel_thz).tolist(), power_dbm.tolist(), strict=True), 1
            )
        ]
