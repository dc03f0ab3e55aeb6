"""The frames that pass between the plant and a controller. docs/how-to/loop.md describes them for firmware."""

import re
import struct
import zlib
from typing import NamedTuple

from fiberhil.core.errors import ControllerError
from fiberhil.simulator.edfa.plant import Readings

MARK = b"FH"
VERSION = 1
# The kinds of frame.
READINGS = 1
COMMAND = 2
END = 3
# In a frame of any version, a control character follows the mark. In a board's text greeting, none does.
FRAME_START = re.compile(MARK + b"[\x01-\x08]")

# A frame holds the mark, the version, the kind, the period's number and the values. It ends in a CRC-32 of those.
_READING_COUNT = 13
_PLANT_FRAME = struct.Struct(f"<2sBBI{_READING_COUNT}f")  # without its CRC
_COMMAND_FRAME = struct.Struct("<2sBBI3fI")
_CHECK = struct.Struct("<I")
COMMAND_BYTES = _COMMAND_FRAME.size
HEADER_BYTES = 4  # the mark, the version and the kind


class Command(NamedTuple):
    """What the controller answers to the readings of one period."""

    period: int
    pump1_current_ma: float
    pump2_current_ma: float
    voa_db: float


def readings_frame(period: int, now: Readings) -> bytes:
    """Return the frame of one period's readings. It omits the time, which the period's number gives exactly."""
    _time_s, *values = now
    return _with_check(_PLANT_FRAME.pack(MARK, VERSION, READINGS, period, *values))


def end_frame() -> bytes:
    """Return the frame that ends a session. It is padded, so that firmware receives frames of only one size."""
    padding = [0.0] * _READING_COUNT
    return _with_check(_PLANT_FRAME.pack(MARK, VERSION, END, 0, *padding))


def _with_check(body: bytes) -> bytes:
    return body + _CHECK.pack(zlib.crc32(body))


def check_header(start: bytes) -> None:
    """Refuse a frame by its header, without waiting for the rest. A wrong frame may have another length."""
    mark, version, kind = struct.unpack_from("<2sBB", start)
    if mark != MARK:
        raise ControllerError(
            f"the controller sent {start[:COMMAND_BYTES].hex(' ')}, and a frame begins 46 48"
        )
    if version != VERSION:
        raise ControllerError(
            f"the controller speaks version {version} of the protocol, and this is {VERSION}"
        )
    if kind != COMMAND:
        raise ControllerError(f"the controller sent a frame of kind {kind}, and a command is kind {COMMAND}")


def command_from(frame: bytes) -> Command:
    """Unpack a whole command frame, and verify its CRC."""
    _mark, _version, _kind, period, pump1_ma, pump2_ma, voa_db, check = _COMMAND_FRAME.unpack(frame)
    expected = zlib.crc32(frame[: -_CHECK.size])
    if check != expected:
        raise ControllerError(
            f"the controller's frame has the CRC-32 {check:08x}, and its bytes give {expected:08x}"
        )
    return Command(period, pump1_ma, pump2_ma, voa_db)
