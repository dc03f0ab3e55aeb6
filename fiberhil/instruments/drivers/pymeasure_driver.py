"""Use a PyMeasure instrument in a role. It talks through our connection, so it is logged, retried and replayed."""

from collections.abc import Callable
from typing import Any, ClassVar

from fiberhil.core.errors import FiberhilError, LinkError
from fiberhil.instruments.drivers.base import Driver, Identity, Result, identity_from
from fiberhil.instruments.drivers.quantities import unexpected


class PyMeasureDriver(Driver):
    """Subclass this and a role, and name PyMeasure's class as `instrument_class`.

    Use `self.instrument` only inside `self._do`, as in `self._do(lambda: float(self.instrument.power))`.
    """

    instrument_class: ClassVar[Any]
    instrument: Any

    def _identify(self) -> Identity:
        return identity_from(self._query("*IDN?"), ".")

    def _get_in_step(self) -> None:
        """Also make PyMeasure's instrument anew, since it may have kept something from a bad reply."""
        super()._get_in_step()
        self.instrument = self.instrument_class(_adapter(self))

    def _try_once(self, exchange: Callable[[], Result]) -> Result:
        try:
            return super()._try_once(exchange)
        except FiberhilError:
            raise
        except Exception as error:  # PyMeasure has no error of its own for a reply that it cannot read
            raise LinkError(f"{type(error).__name__}: {error}") from None


def _adapter(driver: Driver) -> Any:
    """Return a PyMeasure adapter that talks through the driver's connection."""
    from pymeasure.adapters import Adapter  # optional, but installed wherever this is reached

    class ThroughDriver(Adapter):  # type: ignore[misc]
        def _write(self, command: str, **_: Any) -> None:
            driver._write(command)

        def _write_bytes(self, content: bytes, **_: Any) -> None:
            driver.connection.write(content)

        def _read(self, **_: Any) -> str:
            reply = driver.connection.read_line()
            if not (reply.isascii() and reply.isprintable()):
                raise unexpected(reply)  # PyMeasure would pass noise on as text
            return reply

        def _read_bytes(self, count: int, break_on_termchar: bool, **_: Any) -> bytes:
            if break_on_termchar:
                return driver.connection.read_until(bool).encode("latin-1")
            if count < 0:
                return driver.connection.listen(driver.connection.timeout_s)
            return driver.connection.read_exactly(count)

        def flush_read_buffer(self) -> None:
            driver.connection.drain()

    return ThroughDriver()
