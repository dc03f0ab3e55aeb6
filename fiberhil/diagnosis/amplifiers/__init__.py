"""Amplifiers: faults from telemetry, with a baseline or without, and twins."""
