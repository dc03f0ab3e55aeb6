"""The real trace that a twin is fitted to, and the ways in which a draft's simulation is compared with it."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fiberhil.core.noise import noise_level_db, trace_noise_db
from fiberhil.core.units import Array, from_trace_db, to_trace_db
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.twins.link.draft import Draft
from fiberhil.diagnosis.twins.link.receiver import QUIET, Receiver
from fiberhil.diagnosis.twins.link.shooting import Shooter

Figures = dict[str, float | int | None]

# Shapes are compared down to this level over the noise. Below it, the real trace shows mostly noise.
_SHAPE_SNR_DB = 3.0
# A larger error of shape counts only by its logarithm, so that one odd peak does not decide the fit.
_SHAPE_SCALE_DB = 0.1
# Plain fiber is matched in a step of its own. At full weight it would swamp the few samples that show the receiver.
_FIBER_WEIGHT = 0.1
# Edges and peaks are compared at every sample, up to this many in a pulse's length.
_SAMPLES_A_PULSE = 16
# While a fit explores, a trace with many more samples in a pulse's length is simulated with about this many.
_SIMULATED_SAMPLES_A_PULSE = 10
# Further from an event only its tail shows, which changes slowly. There, one sample stands for a stretch that is this
# share of its distance from the event.
_THINNING = 0.01
# A peak reaches its top within this many pulses and this many samples together.
_PEAK_PULSES = 3
_PEAK_SAMPLES = 6
# The stretch past the end gives the noise if it has more samples than this.
_FEWEST_DARK_SAMPLES = 50
# If it is this much noisier than the trace as a whole, it holds echoes or tails.
_NOT_DARK_DB = 3
# The figures cover backscatter this far over the noise, or half as far on a trace that has none so bright.
_CLEAR_DB = 10.0
# They skip sections of up to this many samples, which show only the flanks of their events.
_SHORT_SECTION_SAMPLES = 8


class Target:
    """A real trace, and the events that its twin has.

    Attributes
    ----------
    level_db, distance_m : array
        [dB, m] The real samples.
    noise_db : float
        [dB] The level of their noise.
    sections : list of slice
        The samples of plain fiber after each event but the last.
    dark : slice or None
        Samples past the end that hold only noise, if the trace has such.
    stride : int
        For the shape of edges and peaks, only one sample in this many is simulated. Set it to 1 for a last, exact fit.
    """

    def __init__(self, analysis: Analysis, events: list[Event]) -> None:
        self.trace = analysis.trace
        self.pulse_m = analysis.pulse_m
        self.events = events
        self.level_db = analysis.trace.level_db.astype(float)
        self.distance_m = analysis.trace.distance_m
        self.noise_db = analysis.fiber.cells.noise_db

        self.sections = []
        for before, after in itertools.pairwise(events):
            self.sections.append(self._between(before.clear_m, after.position_m - self.pulse_m / 4))
        self.dark = self._dark_samples() if analysis.end_seen else None
        self._shooter = Shooter(self.distance_m)
        self.stride = max(int(self.pulse_m / self.trace.spacing_m / _SIMULATED_SAMPLES_A_PULSE), 1)

        self._shape_samples, self._shape_weights = self._samples_that_show_shape(analysis.events)
        self._lowest_shape_db = self.noise_db + _SHAPE_SNR_DB
        self._real_shape_db = np.maximum(self.level_db[self._shape_samples], self._lowest_shape_db)

    def _samples_that_show_shape(self, events: Sequence[Event]) -> tuple[Array, Array]:
        """Return the samples at which shapes are compared, from the first pulse on, and the weight of each.

        They are dense at events and sparse between them. Each one's weight counts the samples that it stands for.
        """
        samples_a_pulse = self.pulse_m / self.trace.spacing_m
        least_stride = max(int(samples_a_pulse / _SAMPLES_A_PULSE), 1)
        first = self._between(self.events[0].position_m + self.pulse_m, math.inf).start
        edges = [first, len(self.level_db)]
        for event in events:
            edges.append(max(self._between(event.position_m - self.pulse_m, math.inf).start, first))

        chosen = []
        for start, stop in itertools.pairwise(sorted(edges)):
            sample = start
            while sample < stop:
                chosen.append(sample)
                sample += max(int(_THINNING * (sample - start)), least_stride)
        samples = np.array(chosen, int)

        weights = np.diff(samples, append=len(self.level_db)).astype(float)
        for section in self.sections:
            weights[(samples >= section.start) & (samples < section.stop)] *= _FIBER_WEIGHT
        return samples, weights

    def _between(self, start_m: float, end_m: float) -> slice:
        start, stop = np.searchsorted(self.distance_m, [start_m, max(end_m, start_m)]).tolist()
        return slice(start, stop)

    def _dark_samples(self) -> slice | None:
        """Return the second half of what lies past the end, if it shows the receiver's noise and nothing else."""
        halfway_m = (self.events[-1].position_m + self.distance_m[-1]) / 2
        samples = self._between(halfway_m, math.inf)
        level_db = self.level_db[samples]
        if len(level_db) <= _FEWEST_DARK_SAMPLES or np.ptp(level_db) == 0:
            return None
        if noise_level_db(level_db) < self.noise_db + _NOT_DARK_DB:
            return samples
        return None

    def simulated_db(self, draft: Draft, changes: Receiver | None = None) -> Array:
        """Return a draft's level [dB] at each real sample, with some `changes` to its receiver."""
        return self._shooter.level_db(draft, changes or {})

    def noiseless_power(self, draft: Draft, samples: Array | slice) -> Array:
        """Return a draft's linear power without noise or ripple at some real samples. It may be negative."""
        return self._shooter.noiseless_power(draft, samples, self.stride)

    def peak_errors_db(self, twin_db: Array) -> dict[int, float]:
        """Return the top of each real peak less the twin's, by the index of its event."""
        errors_db = {}
        for index, event in enumerate(self.events):
            if event.reflectance_db is None:
                continue
            end_m = event.position_m + _PEAK_PULSES * self.pulse_m + _PEAK_SAMPLES * self.trace.spacing_m
            if index + 1 < len(self.events):
                end_m = min(end_m, self.events[index + 1].position_m)
            samples = self._between(event.position_m, end_m)
            if samples.stop > samples.start:
                errors_db[index] = float(self.level_db[samples].max() - twin_db[samples].max())
        return errors_db

    def shape_residuals(self, draft: Draft) -> Array:
        """Return the residuals of a draft's noiseless trace, scaled for least squares."""
        return self._scaled(self._noiseless_shape_db(draft) - self._real_shape_db)

    def least_shape_cost(self, draft: Draft) -> float:
        """Return the sum of squared residuals that even a perfect twin would leave, because of noise and ripple."""
        noisy_db = np.maximum(self.simulated_db(draft)[self._shape_samples], self._lowest_shape_db)
        return float(np.sum(self._scaled(self._noiseless_shape_db(draft) - noisy_db) ** 2))

    def _noiseless_shape_db(self, draft: Draft) -> Array:
        power = self.noiseless_power(draft, self._shape_samples)
        return to_trace_db(np.maximum(power, from_trace_db(self._lowest_shape_db)))

    def _scaled(self, error_db: Array) -> Array:
        """Return residuals whose squares add up to the Cauchy loss."""
        error = error_db / _SHAPE_SCALE_DB
        return np.sign(error) * np.sqrt(np.log1p(error**2) * self._shape_weights)

    def noise_error_db(self, draft: Draft) -> float:
        """Return the level of a draft's noise, less that of the real noise."""
        twin_db = self.simulated_db(draft)
        if self.dark:
            return noise_level_db(twin_db[self.dark]) - noise_level_db(self.level_db[self.dark])
        return trace_noise_db(twin_db) - self.noise_db

    def figures(self, draft: Draft) -> Figures:
        """Return how near a draft comes to the real trace. docs/how-to/twins.md defines each figure."""
        twin_db = self.simulated_db(draft, QUIET)
        errors_db = self._backscatter_errors_db(twin_db)
        rms_db = _rms(errors_db)

        # The real trace's own ripple and noise are no error of the twin. They differ between samples two pulses apart.
        lag = math.ceil(2 * self.pulse_m / self.trace.spacing_m) + 1
        scatter_db = _rms([(error_db[lag:] - error_db[:-lag]) / math.sqrt(2) for error_db in errors_db])

        peak_errors_db = []
        for index, error_db in self.peak_errors_db(twin_db).items():
            if index > 0 and "saturated" not in self.events[index].flags:
                peak_errors_db.append(abs(error_db))
        return {
            "rms_db": rms_db,
            "excess_rms_db": math.sqrt(max(rms_db**2 - scatter_db**2, 0)),
            "noise_error_db": self.noise_error_db(draft),
            "peak_error_db": max(peak_errors_db, default=None),
            "events": len(self.events) - 1,
        }

    def _backscatter_errors_db(self, twin_db: Array) -> list[Array]:
        """Return, for each section, the real levels less the twin's where those lie well over the noise."""
        sections = [
            section for section in self.sections if section.stop - section.start > _SHORT_SECTION_SAMPLES
        ]
        lowest_db = self.noise_db + _CLEAR_DB
        if not any(np.median(self.level_db[section]) > lowest_db for section in sections):
            lowest_db = self.noise_db + _CLEAR_DB / 2
        errors_db = []
        for section in sections:
            error_db = self.level_db[section] - twin_db[section]
            errors_db.append(error_db[twin_db[section] > lowest_db])
        return errors_db


def _rms(pieces: list[Array]) -> float:
    """Return the root mean square of all the values in these arrays, or NaN if they hold none."""
    values = np.concatenate([np.empty(0), *pieces])
    if not len(values):
        return math.nan
    return math.sqrt(np.mean(values**2))
