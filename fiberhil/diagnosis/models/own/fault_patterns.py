"""A model of how each fault moves an amplifier's readings, learnt from labelled windows.

A change in the readings is taken to be the sum of three things:

- what the change of input and temperature does to any amplifier;
- the fault's own pattern, times a severity that is not known, and is not negative;
- noise, of which a part is shared by the readings, as after a change of load.

A network predicts all three from the operating conditions. Faulty windows contain the first and the third part
too, so the network learns healthy behavior from every window, and not just from the healthy ones. A change that
fits no pattern belongs to no known fault.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fiberhil.diagnosis.models.own.changes import Changes

_HIDDEN_UNITS = 96
_SHARED_NOISES = 3  # the number of noise sources that move several readings together
# The noise has Student's distribution, since a unit at its output limit is a far outlier.
_DEGREES_OF_FREEDOM = 6
_INITIAL_LOG_PATTERN_ERROR = -2.5  # a pattern is at first taken to be right within 8 % of its size
_INITIAL_WEIGHT_SCALE = 0.05  # so that the conditions at first hardly matter
_NOISE_SIZE = 3.0  # standard deviations; smaller changes count for less in a pattern's first guess
_LOG_NOISE_RANGE = (-5.0, 12.0)  # a reading that never changes would otherwise get no noise at all


class Fit(NamedTuple):
    """How each change fits each class. Every tensor is (windows, measures, classes)."""

    log_likelihood: Tensor
    severity: Tensor  # relative to the usual size of that fault
    chi_square: Tensor  # of what the class leaves unexplained


class FaultPatterns(nn.Module):
    """The network that predicts the healthy response, the faults' patterns and the noise.

    Parameters
    ----------
    conditions, causes, symptoms : the sizes of the last axes of `Changes`.
    is_fault : for each class, whether it has a pattern. The healthy class has none.
    """

    def __init__(self, conditions: int, causes: int, symptoms: int, is_fault: list[bool]) -> None:
        super().__init__()
        classes = len(is_fault)
        self._is_fault = is_fault
        self._symptoms = symptoms
        self._causes = causes
        self.hidden = nn.Sequential(
            nn.Linear(conditions, _HIDDEN_UNITS),
            nn.SiLU(),
            nn.Linear(_HIDDEN_UNITS, _HIDDEN_UNITS),
            nn.SiLU(),
        )
        # Each symptom has a response to each cause, and one more term for the offset of a healthy unit.
        self.responses = _small_layer(symptoms * (causes + 1))
        self.log_noise = _small_layer(symptoms)
        self.shared_noise = nn.Linear(_HIDDEN_UNITS, symptoms * _SHARED_NOISES)
        self.patterns = _small_layer(classes * symptoms)
        self.log_sizes = _small_layer(classes)
        self.log_pattern_errors = nn.Parameter(torch.full((classes, symptoms), _INITIAL_LOG_PATTERN_ERROR))

    @torch.no_grad()
    def guess_patterns(self, changes: Changes, y: Tensor) -> None:
        """Start each pattern at the main direction in which its class's readings move."""
        patterns = self.patterns.bias.view(-1, self._symptoms)
        for label in set(y.tolist()):
            symptoms = changes.symptoms[y == label].flatten(0, 1)
            sizes = symptoms.norm(dim=1, keepdim=True)
            directions = symptoms / (sizes + _NOISE_SIZE)
            main_direction = torch.linalg.svd(directions, full_matrices=False).Vh[0]
            patterns[label] = main_direction * (directions @ main_direction).sum().sign()
            self.log_sizes.bias[label] = sizes.median().clamp(min=1).log()

    def forward(self, changes: Changes, y: Tensor | None = None) -> Fit:
        """Fit every class to every change. With `y`, fit only each window's own class, which is quicker."""
        hidden = self.hidden(changes.conditions)
        responses = self.responses(hidden).unflatten(2, (self._symptoms, self._causes + 1))
        causes = nn.functional.pad(changes.causes, (0, 1), value=1.0)
        left_over = changes.symptoms - (responses * causes[:, :, None]).sum(dim=3)

        # From here on, tensors have the axes (windows, measures, classes, symptoms).
        left_over = left_over[:, :, None]
        is_fault = torch.tensor(self._is_fault)[:, None]
        patterns = self.patterns(hidden).unflatten(2, (-1, self._symptoms))
        patterns = nn.functional.normalize(patterns, dim=3) * is_fault
        sizes = self.log_sizes(hidden).exp()[..., None]
        pattern_errors = self.log_pattern_errors.exp()
        if y is not None:
            own_class = y[:, None, None, None]
            patterns = patterns.take_along_dim(own_class, dim=2)
            sizes = sizes.take_along_dim(own_class, dim=2)
            pattern_errors = pattern_errors[y][:, None, None]

        noise = self.log_noise(hidden).clamp(*_LOG_NOISE_RANGE).exp()[:, :, None]
        along_pattern = (patterns * left_over).sum(dim=3, keepdim=True).clamp(min=0)
        variances = noise**2 + (pattern_errors * along_pattern) ** 2
        shared_noise = self.shared_noise(hidden).unflatten(2, (1, self._symptoms, _SHARED_NOISES))
        shared_noise = shared_noise.expand(*patterns.shape, _SHARED_NOISES)
        factors = torch.cat([shared_noise, (patterns * sizes)[..., None]], dim=4)
        return _fit_factors(left_over, variances, factors)


def _small_layer(outputs: int) -> nn.Linear:
    """Return an output layer whose initial weights are small, and whose bias is zero."""
    layer = nn.Linear(_HIDDEN_UNITS, outputs)
    with torch.no_grad():
        layer.weight *= _INITIAL_WEIGHT_SCALE
        layer.bias.zero_()
    return layer


def _fit_factors(values: Tensor, variances: Tensor, factors: Tensor) -> Fit:
    """Explain `values` as independent noise plus a standard normal amount of each factor.

    This is factor analysis. By the Woodbury identity, the matrix to invert has a row for each of the few factors,
    and not for each of the many readings. The last factor is the fault's pattern.
    """
    # A large fault is a thousand times the noise, and single precision would lose its square.
    values = values.double()
    variances = variances.double()
    factors = factors.double()
    weighted = factors / variances[..., None]
    precision = factors.mT @ weighted + torch.eye(factors.shape[-1])
    cholesky = torch.linalg.cholesky(precision)
    amounts = torch.cholesky_solve(weighted.mT @ values[..., None], cholesky)
    residuals = values - (factors @ amounts)[..., 0]
    chi_square = (residuals**2 / variances).sum(dim=-1) + (amounts**2).sum(dim=(-2, -1))
    # Where the best severity is negative, it is held at zero. This term is what that adds to the chi-square.
    severity = amounts[..., -1, 0]
    chi_square = chi_square + (severity.clamp(max=0) * cholesky[..., -1, -1]) ** 2

    log_determinant = variances.log().sum(dim=-1) + 2 * cholesky.diagonal(dim1=-2, dim2=-1).log().sum(dim=-1)
    exponent = (_DEGREES_OF_FREEDOM + values.shape[-1]) / 2
    log_likelihood = -log_determinant / 2 - exponent * torch.log1p(chi_square / _DEGREES_OF_FREEDOM)
    return Fit(log_likelihood.float(), severity.float(), chi_square.float())
