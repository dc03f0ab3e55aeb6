"""The failures of a driver whose cause `bench check` can name."""

from fiberhil.core.errors import LinkError, RefusedError


class UnitError(RefusedError):
    """A reply's unit of measure is missing, unknown, or at odds with the description."""


class WrongInstrumentError(LinkError):
    """The instrument is not the one that the driver expects. Noise can cause this, so it is retried."""


class MissingEchoError(LinkError):
    """The description says that the unit echoes each command, and it did not."""


class MissingVersionError(LinkError):
    """A telecom module's identity holds no firmware version that the driver can find."""
