"""Campaigns: what to measure on a bench, point by point, into a dataset.

A `Campaign` holds the keys of a campaign file. Its `Station` is that campaign set up on connected instruments,
and measures one point at a time. `runner` writes each point to a `Journal`, and then makes the dataset from that.
"""

from pathlib import Path

from fiberhil.core.arguments import either
from fiberhil.core.errors import InputError
from fiberhil.formats.toml import read_kind, read_toml
from fiberhil.instruments.campaigns.amplifier import AgingCampaign, LogCampaign, SweepCampaign
from fiberhil.instruments.campaigns.base import Campaign
from fiberhil.instruments.campaigns.otdr import OtdrCampaign
from fiberhil.instruments.campaigns.twin import TwinCampaign
from fiberhil.instruments.drivers.roles import ROLES

# By the value of the key `campaign`.
CAMPAIGNS: dict[str, type[Campaign]] = {
    "sweep": SweepCampaign,
    "aging": AgingCampaign,
    "log": LogCampaign,
    "twin": TwinCampaign,
    "otdr": OtdrCampaign,
}


def load_campaign(path: Path) -> Campaign:
    """Read a campaign file of any kind."""
    tables = read_toml(path)
    has_instruments = any(isinstance(tables.get(role), dict) for role in ROLES)
    if has_instruments and "campaign" not in tables:
        place = either("to open_bench", "with --bench")
        raise InputError(f"{path} is a bench file, not a campaign; give it {place}")
    return read_kind(path, "campaign", CAMPAIGNS)
