"""Amplifiers that carry traffic, over NETCONF. These drivers only read."""

import math
import re
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from xml.sax.saxutils import quoteattr

from numpy.typing import ArrayLike

from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError, InstrumentError, LinkError
from fiberhil.core.telemetry import LOST_DBM
from fiberhil.core.units import from_db, to_db, unit_of
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import Identity
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.netconf_connection import Element, NetconfConnection
from fiberhil.instruments.drivers.quantities import quantity
from fiberhil.instruments.drivers.roles import Edfa

OPENCONFIG = "http://openconfig.net/yang/optical-amplfier"  # the missing letter is the standard's
VIRTUAL_CAPABILITY = "urn:fiberhil:serial:"  # our virtual units give their serial number after this
_BANDS = ("c-band", "l-band")
_FRESH_S = 0.5  # for this long a reply is reused, so that one poll takes one request
_NO_GAIN_DB = 1  # an output within this of a very weak input shows that nothing is being amplified


def any_namespace(path: str) -> str:
    """Turn a path such as "state/gain" into one that lxml finds in any namespace."""
    return "/".join(f"{{*}}{name}" for name in path.split("/"))


def leaf_text(element: Element, path: str) -> str | None:
    """Return the text of the leaf at `path`, or None if it is absent or blank."""
    text = element.findtext(any_namespace(path)) or ""
    return text.strip() or None


def total_dbm(powers_dbm: ArrayLike) -> float:
    """Add up powers that are given in dBm."""
    return float(to_db(from_db(powers_dbm).sum()))


def _reading(element: Element, path: str, unit: str, assumed: str | None = None) -> float | None:
    """Return a leaf's value in `unit`, or None. The leaf may state its unit after its number, or as an attribute."""
    text = leaf_text(element, path)
    if text is None:
        return None
    leaf = element.find(any_namespace(path))
    return quantity(text).in_unit(unit, leaf.get("units") or leaf.get("unit") or assumed)


def numbers(element: Element, paths: Mapping[str, str], assumed: str | None = None) -> dict[str, float]:
    """Read the leaves that are present, each in the unit that its name ends in.

    Parameters
    ----------
    element : lxml element
        Where the paths start.
    paths : dict
        The path of each leaf, by a name such as "pd1_dbm".
    assumed : str, optional
        The unit of a leaf that states none. By default that is the unit of its name.
    """
    values = {}
    for name, path in paths.items():
        unit = "GHz" if name.endswith("_ghz") else unit_of(name)
        value = _reading(element, path, unit, assumed)
        if value is not None:
            values[name] = value
    return values


class NetconfEdfa(Edfa):
    """One amplifier of a NETCONF device. A subclass says what to ask for, and where the readings are."""

    connection: NetconfConnection
    connection_class = NetconfConnection
    options: ClassVar[tuple[str, ...]] = ("host_key", "password_env", "amplifier")
    read_only = "carries traffic, so it is only read"
    timeout_s = 10.0
    maker: ClassVar[str]

    def __init__(
        self,
        connection: Connection,
        clock: Clock | None = None,
        host_key: str | None = None,
        password_env: str | None = None,
        amplifier: str | None = None,
    ) -> None:
        assert isinstance(connection, NetconfConnection)
        connection.host_key = host_key
        if password_env:
            connection.password_env = password_env
        self._name = amplifier
        self._fetched_s = -math.inf
        super().__init__(connection, clock)

    @abstractmethod
    def _subtrees(self) -> list[str]:
        """Return the XML subtrees that the `get` asks for."""

    @abstractmethod
    def _amplifiers(self, data: Element) -> dict[str, Element]:
        """Return the entry of each amplifier in a reply, by its name."""

    @abstractmethod
    def _readings(self, entry: Element) -> dict[str, float]:
        """Return the features that an amplifier's entry holds."""

    def _fetch(self) -> None:
        """Ask for everything once, within an exchange, and keep the reply for the other methods."""
        self._data = self.connection.get(self._subtrees())
        amplifiers = self._amplifiers(self._data)
        self._name = self._chosen_name(amplifiers)
        self._entry = amplifiers[self._name]
        self._values = self._readings(self._entry)
        self._fetched_s = time.monotonic()
        for name in self.features:
            if name not in self._values:
                raise LinkError(f"the reply lacks {name}")

    def _chosen_name(self, amplifiers: dict[str, Element]) -> str:
        if not amplifiers:
            raise InstrumentError(
                f"{self.connection.address} shows no amplifier where this driver looks for one"
            )
        if self._name is None and len(amplifiers) > 1:
            raise InputError(f"edfa: say which amplifier; choose from {', '.join(amplifiers)[:300]}")
        if self._name:
            return one_of("amplifier", self._name, amplifiers)
        return next(iter(amplifiers))

    def _fresh_entry(self) -> Element:
        """Return the amplifier's entry, fetching it again if the last reply is no longer fresh."""
        age_s = time.monotonic() - self._fetched_s
        if self.connection.noted("reply_is_stale", age_s > _FRESH_S):
            self._do(self._fetch)
        return self._entry

    def _identify(self) -> Identity:
        self._fetch()
        serial = self.connection.noted("serial", self._virtual_serial())  # the hello is not in the log
        return Identity(self.maker, f"amplifier {self._name}", serial)

    def _virtual_serial(self) -> str:
        """Return the serial number of a virtual unit. A real one is not asked for its own."""
        for capability in self.connection.capabilities:
            if capability.startswith(VIRTUAL_CAPABILITY):
                return capability.removeprefix(VIRTUAL_CAPABILITY)
        return ""

    def _discover(self) -> None:
        has_input = "pd1_dbm" in self._values
        has_output = "pd4_dbm" in self._values
        if not has_input and not has_output:
            raise InstrumentError(f"{self.identity} reports neither its input nor its output power")
        if not has_input or not has_output:
            missing = "output" if has_input else "input"
            self.notes += (f"It does not report its {missing} power, so its gain cannot be judged",)
        features = list(self._values)
        # Outside constant gain the set point is unused, and would look like a target that is being missed.
        if "gain_set_db" in features and self.gain_set_db() is None:
            features.remove("gain_set_db")
        self.features = tuple(features)

    def read(self, features: Sequence[str] | None = None) -> dict[str, float]:
        if features is None:
            features = self.features
        self._do(self._fetch)
        return {name: self._values[name] for name in features}

    def alarms(self) -> set[str]:
        """No source shows where these units list their alarms, so a lost input is told from the powers."""
        self._fresh_entry()
        input_dbm = self._values.get("pd1_dbm", math.nan)
        output_dbm = self._values.get("pd4_dbm", math.nan)
        if input_dbm < LOST_DBM and output_dbm <= input_dbm + _NO_GAIN_DB:
            return {"los"}
        return set()

    def set_on(self, on: bool) -> None:
        raise self._cannot("be switched: it carries traffic, and is only read")


class OpenConfigAmplifier(NetconfEdfa, name="openconfig-amplifier"):
    """An amplifier with OpenConfig's model, over NETCONF. It is only read."""

    maker = "OpenConfig"
    options = (*NetconfEdfa.options, "root", "root_namespace", "namespace")
    _PATHS: ClassVar[dict[str, str]] = {
        "pd1_dbm": "state/input-power-total/instant",
        "pd4_dbm": "state/output-power-total/instant",
        "gain_db": "state/actual-gain/instant",
        "gain_set_db": "state/target-gain",
        "tilt_set_db": "state/target-gain-tilt",
        "pump1_current_ma": "state/laser-bias-current/instant",
        "return_loss_db": "state/optical-return-loss/instant",
    }
    # Some units do not repeat their set points under `state`.
    _CONFIG_PATHS: ClassVar[dict[str, str]] = {
        "gain_set_db": "config/target-gain",
        "tilt_set_db": "config/target-gain-tilt",
    }

    def __init__(
        self,
        connection: Connection,
        clock: Clock | None = None,
        root: str = "",
        root_namespace: str | None = None,
        namespace: str = OPENCONFIG,
        **keys: Any,
    ) -> None:
        self._root = [name for name in root.split("/") if name]
        self._namespace = namespace
        if not all(re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII) for name in self._root):
            raise InputError(
                'edfa: root must be names joined by slashes, such as "optical-control/optical-modules"'
            )
        self._root_namespace = root_namespace or namespace
        super().__init__(connection, clock, **keys)

    def _subtrees(self) -> list[str]:
        tree = f"<optical-amplifier xmlns={quoteattr(self._namespace)}><amplifiers/></optical-amplifier>"
        for name in reversed(self._root):
            tree = f"<{name} xmlns={quoteattr(self._root_namespace)}>{tree}</{name}>"
        return [tree]

    def _amplifiers(self, data: Element) -> dict[str, Element]:
        entries = data.iter(f"{{{self._namespace}}}amplifier")
        return {leaf_text(entry, "name") or "": entry for entry in entries}

    def _readings(self, entry: Element) -> dict[str, float]:
        values = numbers(entry, self._CONFIG_PATHS) | numbers(entry, self._PATHS)
        # A unit may give the power of each band, and no total.
        for name, side in (("pd1_dbm", "input"), ("pd4_dbm", "output")):
            band_paths = {f"{band}_dbm": f"state/{side}-power-{band}/instant" for band in _BANDS}
            bands_dbm = list(numbers(entry, band_paths).values())
            if bands_dbm and name not in values:
                values[name] = round(total_dbm(bands_dbm), 2)
        return values

    def _discover(self) -> None:
        kind = self._enumerated_setting("type")
        if kind not in ("EDFA", ""):  # a Raman unit's gain lies in the span, and not between its detectors
            raise InstrumentError(
                f"{self.identity} is of the type {kind[:40]}, and only an EDFA can be judged"
            )
        super()._discover()

    def _setting(self, leaf: str) -> str:
        """Return a leaf from `state`, or else from `config`. It is empty if the unit has neither."""
        entry = self._fresh_entry()
        return leaf_text(entry, f"state/{leaf}") or leaf_text(entry, f"config/{leaf}") or ""

    def _enumerated_setting(self, leaf: str) -> str:
        """Return a setting such as "oc-opt-amp:EDFA" without the prefix of its module."""
        return self._setting(leaf).split(":")[-1]

    def is_on(self) -> bool:
        return self._setting("enabled") != "false"

    def gain_set_db(self) -> float | None:
        if self._enumerated_setting("amp-mode") not in ("CONSTANT_GAIN", ""):
            return None
        return self._values.get("gain_set_db")

    def output_set_dbm(self) -> float | None:
        if not self._setting("amp-mode").endswith("CONSTANT_POWER"):
            return None
        target = self._setting("target-output-power")
        return quantity(target).in_unit("dBm") if target else None
