"""A small network that reads the shape of a window of a trace, wherever in it the event lies."""

import torch
from torch import Tensor, nn

VIEWS = 9  # the number of channels that `views_of` makes of each wavelength
_PATCH_SAMPLES = 6  # a little over half a pulse
_PATCH_STRIDE = 2
_PATCHES_APART = 2  # the second layer joins each patch with those this far before and after it
FEWEST_SAMPLES = _PATCH_SAMPLES + 2 * _PATCHES_APART * _PATCH_STRIDE
_FILTERS = 48
_DENSE_UNITS = 128
_DROPOUT = 0.2
_TINY = 1e-6


def views_of(level_db: Tensor) -> Tensor:
    """Return several views of each window: its levels and slopes at several scales, in dB and as power.

    One scale would not do, since an event may be as small as 0.05 dB or as large as 30 dB.
    `level_db` is (windows, samples, wavelengths). The result has `VIEWS` channels for each wavelength, and
    the constant factors bring each channel to a size near 1.
    """
    lowest_db = level_db.amin(dim=1, keepdim=True)
    highest_db = level_db.amax(dim=1, keepdim=True)
    from_start_db = level_db - level_db[:, :2].mean(dim=1, keepdim=True)
    from_end_db = level_db - level_db[:, -3:].mean(dim=1, keepdim=True)
    scaled = (level_db - lowest_db) / (highest_db - lowest_db + _TINY)
    slope_db = _differences(level_db)
    power = 10 ** ((level_db - highest_db) / 5)  # a trace shows five times the logarithm of the power
    power_range = 1 - power.amin(dim=1, keepdim=True)
    views = [
        _compressed(from_start_db, linear_below_db=0.1),
        from_start_db / 10,
        _compressed(from_end_db, linear_below_db=0.1),
        2 * scaled - 1,
        _compressed(slope_db, linear_below_db=0.02),
        slope_db / 2,
        _compressed(_differences(slope_db), linear_below_db=0.005),
        2 * power - 1,
        3 * _differences(power) / (power_range + _TINY),
    ]
    return torch.cat(views, dim=2)


def _differences(values: Tensor) -> Tensor:
    return torch.diff(values, dim=1, prepend=values[:, :1])


def _compressed(values_db: Tensor, linear_below_db: float) -> Tensor:
    """Return a scale that is linear for small values, and logarithmic for large ones."""
    return torch.asinh(values_db / linear_below_db) / 3


class WindowNetwork(nn.Module):
    """Two convolutions, pooled over the whole window, and two dense layers.

    The convolutions are written as linear layers on patches, which a processor runs faster at this size.
    """

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        self.of_patch = nn.Sequential(nn.Linear(channels * _PATCH_SAMPLES, _FILTERS), nn.GELU())
        self.of_neighbours = nn.Sequential(nn.Linear(3 * _FILTERS, _FILTERS), nn.GELU())
        self.head = nn.Sequential(
            nn.Linear(4 * _FILTERS, _DENSE_UNITS),
            nn.GELU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(_DENSE_UNITS, _DENSE_UNITS),
            nn.GELU(),
            nn.Linear(_DENSE_UNITS, outputs),
        )

    def forward(self, views: Tensor) -> Tensor:
        patches = views.unfold(1, _PATCH_SAMPLES, _PATCH_STRIDE).flatten(2)
        narrow = self.of_patch(patches)
        before = narrow[:, : -2 * _PATCHES_APART]
        middle = narrow[:, _PATCHES_APART:-_PATCHES_APART]
        after = narrow[:, 2 * _PATCHES_APART :]
        wide = self.of_neighbours(torch.cat([before, middle, after], dim=2))
        pooled = [narrow.mean(dim=1), narrow.max(dim=1).values, wide.mean(dim=1), wide.max(dim=1).values]
        return self.head(torch.cat(pooled, dim=1))
