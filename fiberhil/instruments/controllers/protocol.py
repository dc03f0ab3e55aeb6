"""The frames that pass between the plant and a controller. docs/how-to/loop.md describes them for firmware."""

import re
import struct
import zlib
from typing import NamedTuple

from fiberhil.core.errors import ControllerError
from fiberhil.simulator.edfa.plant import Readings

MARK = b"FH"
VERSION = 1
READINGS, COMMAND, END = 1, 2, 3
# No text has a control character after the mark, as a frame of any version has.
FRAME_START = re.compile(MARK + b"[\x01-\x08]")

# The mark, the version, the kind and the period's number; then the values. A CRC-32 of all that follows.
_PLANT_FRAME = struct.Struct("<2sBBI13f")
_COMMAND_FRAME = struct.Struct("<2sBBI3fI")
_CHECK = struct.Struct("<I")
COMMAND_BYTES = _COMMAND_FRAME.size


class Command(NamedTuple):
    period: int
    pump1_current_ma: float
    pump2_current_ma: float
    voa_db: float


def readings_frame(period: int, now: Readings) -> bytes:
    """The time is left out, since the period's number gives it exactly."""
    return _with_check(_PLANT_FRAME.pack(MARK, VERSION, READINGS, period, *now[1:]))


def end_frame() -> bytes:
    """It is as long as the readings, so that firmware receives frames of one size."""
    return _with_check(_PLANT_FRAME.pack(MARK, VERSION, END, 0, *[0.0] * 13))


def _with_check(body: bytes) -> bytes:
    return body + _CHECK.pack(zlib.crc32(body))


def check_header(start: bytes) -> None:
    """Refuse a frame by its first four bytes. One of another kind or version may have another length."""
    if start[:2] != MARK:
        raise ControllerError(
            f"the controller sent {start[:COMMAND_BYTES].hex(' ')}, and a frame begins 46 48"
        )
    if start[2] != VERSION:
        raise ControllerError(
            f"the controller speaks version {start[2]} of the protocol, and this is {VERSION}"
        )
    if start[3] != COMMAND:
        raise ControllerError(
            f"the controller sent a frame of kind {start[3]}, and a command is kind {COMMAND}"
        )


def command_from(frame: bytes) -> Command:
    _, _, _, period, pump1_ma, pump2_ma, voa_db, check = _COMMAND_FRAME.unpack(frame)
    expected = zlib.crc32(frame[: -_CHECK.size])
    if check != expected:
        raise ControllerError(
            f"the controller's frame has the CRC-32 {check:08x}, and its bytes give {expected:08x}"
        )
    return Command(period, pump1_ma, pump2_ma, voa_db)
