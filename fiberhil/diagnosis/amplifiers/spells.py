"""What is found in an amplifier's telemetry: a code, with its first and its last poll."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.units import Array

# The amplifier's own, worst first. The other codes are about its line, or about what can be said.
FAULTS = {
    "no-output": "no output, although light comes in",
    "target-missed": "the output is {value:+.2f} dB from its target",
    "output-fell": "the output has fallen by {value:.1f} dB since the log began, and not with the input",
    "mid-stage": "the VOA's loss is {value:+.2f} dB from the reference's",
    "pump-limit": "a pump is near its current limit",
}
_OTHERS = {
    "low-input": "the input is low, at {value:.1f} dBm",
    "span-loss": "the span before it loses {value:.1f} dB more",
    "span-gain": "the span before it loses {value:.1f} dB less: it is mended, or the output detector before it reads low",
    "silent": "it has stopped reporting",
    "outside-reference": "the reference does not cover this setting or input",
}
# By code, a value at each poll: NaN where that is not found.
Marks = Mapping[str, Array]


class Spell(NamedTuple):
    """A stretch of time with one finding, in the file's own clock.

    For a fault that a model names, `value` is its probability. `cause` says where upstream the trouble begins.
    """

    code: str
    start_s: float
    end_s: float
    value: float
    cause: str = ""

    @property
    def wording(self) -> str:
        text = (FAULTS | _OTHERS).get(self.code, "with probability {value:.2f}").format(value=self.value)
        return f"{text}; it follows from {self.cause}" if self.cause else text

    def __str__(self) -> str:
        return f"{self.code} from {self.start_s:,.0f} to {self.end_s:,.0f} s, {self.wording}"

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"cause": self.cause or None, "message": self.wording}


def marked(where: Array, values: Array) -> Array:
    return np.where(where, values, np.nan)


def spells_of(time_s: Array, marks: Marks) -> Iterator[Spell]:
    for code, values in marks.items():
        edges = np.flatnonzero(np.diff(np.isfinite(values), prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2).tolist():
            yield Spell(
                code, float(time_s[first]), float(time_s[stop - 1]), float(np.median(values[first:stop]))
            )
