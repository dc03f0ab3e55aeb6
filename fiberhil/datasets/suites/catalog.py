"""The suites that this release can build, by name."""

from fiberhil.datasets.suites.amplifier import EDFA
from fiberhil.datasets.suites.fiber import OTDR_TRACES, OTDR_WINDOWS, PON_ATTACKS

SUITES = {suite.name: suite for suite in (OTDR_WINDOWS, PON_ATTACKS, OTDR_TRACES, EDFA)}
