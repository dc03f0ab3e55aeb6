"""Settings that the user gives in place of those in a trace's file."""

import dataclasses
from typing import Annotated

from fiberhil.core.config import Config, within
from fiberhil.core.trace import Trace

Lead = Annotated[float, within(0, 50_000)]


class Overrides(Config):
    """Each setting that is None leaves the file's own.

    Attributes
    ----------
    launch_lead_m, receive_lead_m : float or None
        [m] The fiber before the link, and after it.
    group_index : float or None
        The fiber's group index, by which all distances are scaled.
    pulse_width_ns, wavelength_nm : float or None
        [ns, nm] Those of the shot.
    """

    launch_lead_m: Lead | None = None
    receive_lead_m: Lead | None = None
    group_index: Annotated[float, within(1.3, 1.8)] | None = None
    pulse_width_ns: Annotated[float, within(1, 65_535)] | None = None
    wavelength_nm: Annotated[float, within(600, 2000)] | None = None

    def applied(self, trace: Trace) -> Trace:
        """Return the trace with these values in place of its own. Its stored events move with its samples."""
        group_index = self.group_index or trace.group_index
        scale = trace.group_index / group_index
        scaled_start_m = trace.start_m * scale
        start_m = scaled_start_m if self.launch_lead_m is None else -self.launch_lead_m
        shift_m = start_m - scaled_start_m
        events = [event._replace(position_m=event.position_m * scale + shift_m) for event in trace.events]
        return dataclasses.replace(
            trace,
            spacing_m=trace.spacing_m * scale,
            start_m=start_m,
            group_index=group_index,
            pulse_width_ns=self.pulse_width_ns or trace.pulse_width_ns,
            wavelength_nm=self.wavelength_nm or trace.wavelength_nm,
            events=tuple(events),
        )
