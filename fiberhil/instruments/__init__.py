"""Drivers, a virtual bench, register maps and campaigns. No driver has met hardware; see docs/how-to/instruments.md."""
