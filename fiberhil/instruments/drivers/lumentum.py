"""The two amplifiers of a Lumentum ROADM-20, with the channel powers on each side of them.

No source documents where the channel monitors sit. This follows a real testbed's client, and the COSMOS data set.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.netconf import NetconfEdfa, any_namespace, leaf_text, numbers, total_dbm
from fiberhil.instruments.drivers.netconf_connection import Element
from fiberhil.instruments.drivers.roles import ChannelPowers

EDFAS = "http://www.lumentum.com/lumentum-ote-edfa"
MONITORS = "http://www.lumentum.com/lumentum-ote-monitored-channel"
CONNECTIONS = "http://www.lumentum.com/lumentum-ote-connection"
UNLIT_DBM = -30.0  # about what a slot without light reads
_LEAST_LIT_DBM = UNLIT_DBM + 1.5  # a weaker channel cannot be told from an unlit slot
_SAME_LIGHT_DB = 3.0  # how closely the sum of the channels must match the amplifier's own total
_MAX_PUMPS = 2  # our telemetry has features for two


class Wiring(NamedTuple):
    """Where an amplifier's channel powers are reported.

    A monitor port watches the side that faces the line. The connections of one module give the other side.
    """

    edfa: str  # the amplifier's number
    monitor_port: str
    monitors_output: bool  # whether the monitor port watches its output, and not its input
    module: str
    attributes: str  # the container, in each connection, that holds the power


WIRING = {
    "booster": Wiring(
        edfa="1",
        monitor_port="6201",
        monitors_output=True,
        module="1",
        attributes="output-channel-attributes",
    ),
    "preamplifier": Wiring(
        edfa="2",
        monitor_port="3101",
        monitors_output=False,
        module="2",
        attributes="input-channel-attributes",
    ),
}


class _Band(NamedTuple):
    """The power in a band of frequencies: one slot of a monitor, or one connection."""

    start_ghz: float
    end_ghz: float
    power_dbm: float

    @property
    def center_ghz(self) -> float:
        return (self.start_ghz + self.end_ghz) / 2

    def contains(self, frequency_ghz: float) -> bool:
        return self.start_ghz <= frequency_ghz < self.end_ghz


class _Channel(NamedTuple):
    frequency_thz: float
    connection_dbm: float
    monitor_dbm: float


class LumentumRoadm20(NetconfEdfa, name="lumentum-roadm20"):
    """The booster or the preamplifier of a Lumentum ROADM-20, with its channel monitors, over NETCONF. It is only read."""

    maker = "Lumentum"
    options = (*NetconfEdfa.options, "current_unit")
    _PATHS: ClassVar[dict[str, str]] = {
        "pd1_dbm": "state/input-power",
        "pd2_dbm": "state/voas/voa/voa-input-power",
        "pd3_dbm": "state/voas/voa/voa-output-power",
        "pd4_dbm": "state/output-power",
        "gain_db": "state/measured-gain",
        "gain_set_db": "config/target-gain",
        "tilt_set_db": "config/target-gain-tilt",
        "voa_loss_db": "state/voas/voa/voa-attentuation",  # the misspelling is the unit's
        "coil_temperature_c": "state/erbium-coils/erbium-coil/erbium-temperature",
        "return_loss_db": "state/optical-return-loss",
    }

    def __init__(
        self, connection: Connection, clock: Clock | None = None, current_unit: str | None = None, **keys: Any
    ) -> None:
        self._current_unit = current_unit
        if current_unit is None:
            self.notes = (
                "The pump currents are left out, since no source gives their unit; if you know it, give current_unit",
            )
        super().__init__(connection, clock, **keys)

    def _discover(self) -> None:
        super()._discover()
        if self.channel_powers() is None:
            self.notes += (
                "No channel powers are kept while no lit connections add up to the amplifier's totals",
            )

    def _subtrees(self) -> list[str]:
        return [
            f'<edfas xmlns="{EDFAS}"/>',
            f'<monitored-channels xmlns="{MONITORS}"/>',
            f'<connections xmlns="{CONNECTIONS}"/>',
        ]

    def _amplifiers(self, data: Element) -> dict[str, Element]:
        by_number = {_keys_of(entry).get("edfa"): entry for entry in data.iter(f"{{{EDFAS}}}edfa")}
        return {name: by_number[wiring.edfa] for name, wiring in WIRING.items() if wiring.edfa in by_number}

    def _readings(self, entry: Element) -> dict[str, float]:
        values = numbers(entry, self._PATHS)
        pumps = sorted(entry.findall(any_namespace("state/pumps/pump")), key=_key_of_pump)
        for pump_number, pump in enumerate(pumps[:_MAX_PUMPS], 1):
            values |= numbers(pump, {f"pump{pump_number}_temperature_c": "tec-temperature"})
            if self._current_unit:
                current_paths = {
                    f"pump{pump_number}_current_ma": "pump-current",
                    f"pump{pump_number}_tec_current_ma": "tec-current",
                }
                values |= numbers(pump, current_paths, self._current_unit)
        return values

    def is_on(self) -> bool:
        return leaf_text(self._fresh_entry(), "config/maintenance-state") != "out-of-service"

    def _holds_power(self) -> bool:
        return leaf_text(self._fresh_entry(), "config/control-mode") == "constant-power"

    def gain_set_db(self) -> float | None:
        return None if self._holds_power() else self._values.get("gain_set_db")

    def output_set_dbm(self) -> float | None:
        if not self._holds_power():
            return None
        return numbers(self._entry, {"target_dbm": "config/target-power"}).get("target_dbm")

    def channel_powers(self) -> ChannelPowers | None:
        """Return a channel for each lit connection, provided that they add up to the amplifier's totals."""
        self._fresh_entry()
        assert self._name
        wiring = WIRING[self._name]
        channels = self._lit_channels(wiring)
        if not channels:
            return None
        frequency_thz = np.array([channel.frequency_thz for channel in channels])
        connection_dbm = np.array([channel.connection_dbm for channel in channels])
        monitor_dbm = np.array([channel.monitor_dbm for channel in channels])
        if wiring.monitors_output:
            powers = ChannelPowers(frequency_thz, input_dbm=connection_dbm, output_dbm=monitor_dbm)
        else:
            powers = ChannelPowers(frequency_thz, input_dbm=monitor_dbm, output_dbm=connection_dbm)
        # The wiring is only inferred, so light that does not add up may be another amplifier's.
        if self._adds_up(powers.input_dbm, "pd1_dbm") and self._adds_up(powers.output_dbm, "pd4_dbm"):
            return powers
        return None

    def _lit_channels(self, wiring: Wiring) -> list[_Channel]:
        """A connection that is wider than a monitor's slot gets the sum of the slots within it."""
        slots = self._bands(f"{{{MONITORS}}}monitored-channel", "port", wiring.monitor_port, "state")
        connections = self._bands(
            f"{{{CONNECTIONS}}}connection", "module", wiring.module, f"state/{wiring.attributes}"
        )
        channels = []
        for connection in sorted(connections):
            slots_dbm = [slot.power_dbm for slot in slots if connection.contains(slot.center_ghz)]
            if not slots_dbm or max(slots_dbm) < _LEAST_LIT_DBM or connection.power_dbm < _LEAST_LIT_DBM:
                continue
            frequency_thz = round(connection.center_ghz / 1e3, 5)
            monitor_dbm = round(total_dbm(slots_dbm), 4)
            channels.append(_Channel(frequency_thz, connection.power_dbm, monitor_dbm))
        return channels

    def _adds_up(self, channels_dbm: Array, feature: str) -> bool:
        if feature not in self._values:
            return False
        return abs(total_dbm(channels_dbm) - self._values[feature]) <= _SAME_LIGHT_DB

    def _bands(self, tag: str, key: str, wanted: str, power_at: str) -> list[_Band]:
        """Return the valid bands among the `tag` entries whose name has `key`=`wanted`. `power_at` holds the power."""
        paths = {
            "start_ghz": "state/start-freq",
            "end_ghz": "state/end-freq",
            "power_dbm": f"{power_at}/power",
        }
        bands = []
        for entry in self._data.iter(tag):
            if _keys_of(entry).get(key) != wanted or leaf_text(entry, f"{power_at}/valid-data") == "false":
                continue
            values = numbers(entry, paths)
            if len(values) == len(paths):
                bands.append(_Band(**values))
        return bands


def _keys_of(entry: Element) -> dict[str, str]:
    """Split an entry's distinguished name, such as ne=1;chassis=1;card=1;edfa=2."""
    distinguished_name = leaf_text(entry, "dn") or ""
    keys = {}
    for part in distinguished_name.split(";"):
        key, _, value = part.partition("=")
        keys[key] = value
    return keys


def _key_of_pump(pump: Element) -> str:
    """Return a text to sort pumps by. No source shows the name of their key, so it is all that is not a reading."""
    return " ".join(leaf.text or "" for leaf in pump if not leaf.tag.endswith(("current", "temperature")))
