"""The bench file: which instruments there are, where they are, and what they must never exceed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, TypeAdapter, model_validator

from fiberhil.core import user_code
from fiberhil.core.config import Config, FilePath, FormatVersion, Seed, at_most, named, within
from fiberhil.core.errors import InputError, about
from fiberhil.core.examples import file_or_example
from fiberhil.core.files import PathLike
from fiberhil.formats.toml import read_config
from fiberhil.instruments.drivers import driver_class
from fiberhil.instruments.drivers.roles import ROLES

VIRTUAL = "virtual"
REPLAY = "replay:"
_COMMON_KEYS = ("driver", "address", "timeout_s", "baud_rate", "register_map", "prefix")
DEFAULT_BENCH = Path(__file__).parents[1] / "examples" / "bench.toml"
_FILE_PATH = TypeAdapter(FilePath)
Power = Annotated[float, within(-60, 40)]
Port = Annotated[int, within(1, 1024)]
Text = Annotated[str, Field(max_length=2000)]


def _located(path: Path) -> Path:
    """A path inside a bench file counts from that file's folder."""
    return _FILE_PATH.validate_python(path)


def _driver_name(name: str) -> str:
    code = user_code.code_name(name)
    if code is None:
        return name
    return str(code._replace(path=_located(code.path)))


def _address(address: str) -> str:
    if not address.lower().startswith(REPLAY):
        return address
    log = Path(address[len(REPLAY) :].strip())
    return f"{REPLAY}{_located(log)}"


def _file_or_example(path: Path) -> Path:
    """A bare name that is no file is an example's. It stays a name, so that it means the same on any computer."""
    located = _located(path)
    if path.suffix or len(path.parts) > 1 or located.is_file():
        return located
    file_or_example(path)  # refuses an unknown example
    return path


FileOrExample = Annotated[Path, AfterValidator(_file_or_example)]


class Instrument(Config):
    """One instrument's table.

    Attributes
    ----------
    driver : a driver's name, or FILE.py:Class.
    address : a VISA resource name, "replay:FILE.jsonl", or "virtual" for one that starts and ends with the command.
    timeout_s, baud_rate : left out, the driver's own.
    slot, channel : of a module in a mainframe.
    """

    driver: Annotated[str, AfterValidator(_driver_name)]
    address: Annotated[str, AfterValidator(_address)]
    timeout_s: Annotated[float, within(0.01, 600)] | None = None
    baud_rate: Annotated[int, within(300, 4_000_000)] | None = None
    slot: Annotated[int, within(0, 17)] | None = None
    channel: Annotated[int, within(1, 4)] | None = None


class AmplifierInstrument(Instrument):
    """An amplifier's table.

    Attributes
    ----------
    register_map : left out, the virtual module gets the shipped map, and any other unit gets none.
    prefix : which amplifier of a telecom module that has two.
    description : for the driver `described-edfa`.
    password_env : the environment variable that holds a password. The password itself is never in the file.
    host_key : of a NETCONF unit, as in known_hosts. Left out, it is looked up there.
    amplifier : which of a NETCONF unit's amplifiers.
    root, root_namespace : the containers above OpenConfig's, such as "open-optical-device".
    namespace : in place of OpenConfig's.
    current_unit : of a Lumentum unit's currents, if it is known.
    """

    register_map: FilePath | None = None
    prefix: Annotated[str, named("prefix", ["TX", "RX"])] | None = None
    description: FileOrExample | None = None
    password_env: Text | None = None
    host_key: Text | None = None
    amplifier: Text | None = None
    root: Text | None = None
    root_namespace: Text | None = None
    namespace: Text | None = None
    current_unit: Annotated[str, named("unit", ["mA", "A"])] | None = None


def check_instrument(role: str, instrument: Instrument) -> None:
    """Refuse a table whose driver is for another role, that has a key which its driver ignores, or a password."""
    kind = driver_class(instrument.driver)
    if kind.role != role:
        raise InputError(f"{instrument.driver} is a driver for the role {kind.role}")
    unused_keys = set(instrument.model_dump(exclude_none=True)) - {*_COMMON_KEYS, *kind.options}
    if unused_keys:
        raise InputError(f"{instrument.driver} takes no {min(unused_keys)}")
    if re.match(r"\w+://[^/]*:[^/]*@", instrument.address):
        raise InputError(
            "the address must hold no password; give that in the variable that password_env names"
        )


class Light(Config):
    """How the amplifier is wired."""

    source_dbm: Power | None = None  # at its input, with the attenuator at 0 dB
    wavelength_nm: Annotated[float, within(1200, 1700)] = 1550.0
    meter_loss_db: Annotated[float, within(0, 60)] = 0.0  # from its output to the power meter
    # The switch's ports that lead the spectrum analyzer to its input and output, and the loss from each.
    analyzer_input_port: Port | None = None
    analyzer_output_port: Port | None = None
    analyzer_input_loss_db: Annotated[float, within(0, 60)] = 0.0
    analyzer_output_loss_db: Annotated[float, within(0, 60)] = 0.0


class Limits(Config):
    """Safety limits. No campaign switches an amplifier on until `max_output_dbm` and `max_current_ma` are given."""

    max_output_dbm: Power | None = None
    max_current_ma: Annotated[float, within(1, 20_000)] | None = None
    max_input_dbm: Power = 3.0
    max_analyzer_dbm: Power = 20.0
    max_temperature_c: Annotated[float, within(0, 100)] = 55.0
    max_outage_s: Annotated[float, within(0, 86_400)] = 600.0  # how long a lost instrument is waited for


class VirtualSetup(Config):
    """What lies behind virtual instruments. It has no effect on hardware."""

    speed: Annotated[float, within(1, 1e6)] | None = None
    seed: Seed = 0
    pty: bool = False
    channel_width_ghz: Annotated[float, within(0, 150)] = 0.0  # 0 for unmodulated lasers
    amplifier: FilePath | None = None
    links: Annotated[tuple[FilePath, ...], at_most(1024)] = ()
    control_port: Annotated[int, within(1, 65535)] | None = None


class Bench(Config):
    """A bench file. `fiberhil example bench` explains each key."""

    format_version: FormatVersion = 1
    backend: str = "@py"
    otdr: Instrument | None = None
    edfa: AmplifierInstrument | None = None
    attenuator: Instrument | None = None
    switch: Instrument | None = None
    power_meter: Instrument | None = None
    spectrum_analyzer: Instrument | None = None
    light: Light = Light()
    limits: Limits = Limits()
    virtual: VirtualSetup = VirtualSetup()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.instruments:
            raise InputError(f"a bench needs at least one of the tables {', '.join(ROLES)}")
        for role, instrument in self.instruments.items():
            with about(role):
                check_instrument(role, instrument)
        addresses = {instrument.address for instrument in self.instruments.values()}
        if self.replay_file and len(addresses) > 1:
            raise InputError(
                f'give every instrument the same address "{REPLAY}{self.replay_file.name}", or none'
            )
        virtual_roles = self._virtual_roles()
        if 0 < len(virtual_roles) < len(self.instruments):
            listed = " and ".join(virtual_roles)
            raise InputError(f'the address of {listed} is still "{VIRTUAL}"; give one, or remove the table')
        return self

    def _virtual_roles(self) -> list[str]:
        return [role for role, table in self.instruments.items() if table.address.lower() == VIRTUAL]

    @classmethod
    def read(cls, path: PathLike = DEFAULT_BENCH) -> Self:
        return read_config(path, cls)

    @property
    def instruments(self) -> dict[str, Instrument]:
        """The tables that the file has, by role."""
        tables = {role: getattr(self, role) for role in ROLES}
        return {role: table for role, table in tables.items() if table is not None}

    @property
    def starts_itself(self) -> bool:
        """Whether its instruments are virtual ones that start and end with the command."""
        return bool(self._virtual_roles())

    @property
    def replay_file(self) -> Path | None:
        for instrument in self.instruments.values():
            if instrument.address.startswith(REPLAY):
                return Path(instrument.address.removeprefix(REPLAY))
        return None

    def at(
        self, addresses: dict[str, str], keys: Mapping[str, Mapping[str, object]], **virtual: object
    ) -> Self:
        """Return the bench with other addresses, further keys by role, and other keys of `[virtual]`."""
        moved = {
            role: instrument.updated(address=addresses[role], **keys.get(role, {}))
            for role, instrument in self.instruments.items()
        }
        return self.updated(**moved, virtual=self.virtual.updated(**virtual))
