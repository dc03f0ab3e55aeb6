"""Simulate, measure and diagnose faults in optical fibers and amplifiers."""

__version__ = "0.1.0"
