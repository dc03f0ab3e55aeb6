"""Whole OTDR traces: their events, verdicts, changes and twins. docs/diagnosis.md is the manual."""
