"""The bench file: which instruments there are, where they are, and what they must never exceed."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import model_validator

from fiberhil.core.config import Config, FilePath, FormatVersion, Seed, at_most, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.formats.toml import read_config
from fiberhil.instruments.drivers import driver_class
from fiberhil.instruments.drivers.roles import ROLES

VIRTUAL = "virtual"
DEFAULT_BENCH = Path(__file__).parents[1] / "examples" / "bench.toml"
Power = Annotated[float, within(-60, 40)]


class Instrument(Config):
    driver: str
    address: str  # a VISA resource name, or "virtual" for one that starts and ends with the command
    timeout_s: Annotated[float, within(0.01, 600)] | None = None  # left out, the driver's own
    baud_rate: Annotated[int, within(300, 4_000_000)] | None = None


class AmplifierInstrument(Instrument):
    # Left out, the virtual module gets the shipped map and any other unit none.
    register_map: FilePath | None = None
    # Which amplifier of a telecom module that has two.
    prefix: Annotated[str, named("prefix", ["TX", "RX"])] | None = None


class Light(Config):
    """How the amplifier is wired."""

    source_dbm: Power | None = None  # at its input, with the attenuator at 0 dB
    wavelength_nm: Annotated[float, within(1200, 1700)] = 1550.0
    meter_loss_db: Annotated[float, within(0, 60)] = 0.0  # from its output to the power meter


class Limits(Config):
    """No campaign switches an amplifier on until the first two are given."""

    max_output_dbm: Power | None = None
    max_current_ma: Annotated[float, within(1, 20_000)] | None = None
    max_input_dbm: Power = 3.0
    max_temperature_c: Annotated[float, within(0, 100)] = 55.0
    max_outage_s: Annotated[float, within(0, 86_400)] = 600.0  # how long a lost instrument is waited for


class VirtualSetup(Config):
    """What lies behind virtual instruments. It has no effect on hardware."""

    speed: Annotated[float, within(1, 1e6)] | None = None
    seed: Seed = 0
    pty: bool = False
    amplifier: FilePath | None = None
    links: Annotated[tuple[FilePath, ...], at_most(1024)] = ()
    control_port: Annotated[int, within(1, 65535)] | None = None


class Bench(Config):
    format_version: FormatVersion = 1
    backend: str = "@py"
    otdr: Instrument | None = None
    edfa: AmplifierInstrument | None = None
    attenuator: Instrument | None = None
    switch: Instrument | None = None
    power_meter: Instrument | None = None
    light: Light = Light()
    limits: Limits = Limits()
    virtual: VirtualSetup = VirtualSetup()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.instruments:
            raise InputError(f"a bench needs at least one of the tables {', '.join(ROLES)}")
        for role, instrument in self.instruments.items():
            if (other := driver_class(instrument.driver).role) != role:
                raise InputError(f"{role}: {instrument.driver} is a driver for the role {other}")
        left = [
            role for role, instrument in self.instruments.items() if instrument.address.lower() == VIRTUAL
        ]
        if left and len(left) < len(self.instruments):
            raise InputError(
                f'the address of {" and ".join(left)} is still "{VIRTUAL}"; give one, or remove the table'
            )
        return self

    @classmethod
    def read(cls, path: PathLike = DEFAULT_BENCH) -> Self:
        return read_config(path, cls)

    @property
    def instruments(self) -> dict[str, Instrument]:
        return {role: instrument for role in ROLES if (instrument := getattr(self, role))}

    @property
    def starts_itself(self) -> bool:
        return any(instrument.address.lower() == VIRTUAL for instrument in self.instruments.values())

    def at(self, addresses: dict[str, str], **virtual: object) -> Self:
        """Return the bench with other addresses, and other keys of `[virtual]`."""
        moved = {
            role: instrument.updated(address=addresses[role]) for role, instrument in self.instruments.items()
        }
        return self.updated(**moved, virtual=self.virtual.updated(**virtual))
