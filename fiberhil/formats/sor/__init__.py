"""Telcordia SR-4731 (.sor) files, as instruments write them. docs/reference/trace-files.md lists what varies."""

from fiberhil.formats.sor.reader import parse_sor, read_sor
from fiberhil.formats.sor.writer import encode_sor

__all__ = ["encode_sor", "parse_sor", "read_sor"]
