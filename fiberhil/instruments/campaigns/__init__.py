"""Campaigns: what to measure on a bench, point by point, into a dataset."""

from pathlib import Path

from fiberhil.formats.toml import read_kind
from fiberhil.instruments.campaigns.amplifier import Aging, Log, Sweep
from fiberhil.instruments.campaigns.base import Campaign
from fiberhil.instruments.campaigns.otdr import OtdrSweep
from fiberhil.instruments.campaigns.twin import Twin

CAMPAIGNS: dict[str, type[Campaign]] = {
    kind.model_fields["campaign"].default: kind for kind in (Sweep, Aging, Log, Twin, OtdrSweep)
}


def load_campaign(path: Path) -> Campaign:
    return read_kind(path, "campaign", CAMPAIGNS)
