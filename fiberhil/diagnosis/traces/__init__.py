"""Whole OTDR traces: their events, verdicts, changes and twins. docs/how-to/diagnosis.md is the manual."""
