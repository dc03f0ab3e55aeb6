"""Decode text from files, make it safe to show, and word ranges of numbers."""

import codecs
import math
import re
from collections.abc import Iterable

# The encodings that Windows, spreadsheets and OTDRs write.
_ENCODINGS = ["utf-8", "utf-16", "utf-16-le", "cp1252", "cp1251"]
# A table is mostly digits, which say nothing about its encoding. This finds the bytes that do: the start of a file
# in UTF-16, and the words that are not ASCII.
_TELLING_BYTES = re.compile(rb"\A.\0.{0,1000}|[A-Za-z]{0,20}+[\x80-\xff][A-Za-z\x80-\xff]*", re.DOTALL)
_START_BYTES = 1002  # the most that the pattern takes from the start

# Control characters, changes of writing direction, and the surrogates that stand for a file name's invalid bytes.
_UNSAFE_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decoded(data: bytes) -> str:
    """Return the text in these bytes, whose encoding is not known. Binary data gives a text with NUL in it."""
    import chardet

    data = data.removeprefix(codecs.BOM_UTF8)
    # Searching a large table takes a quarter of the time of reading it. In ASCII bytes, only the start can match.
    searched = data[:_START_BYTES] if data.isascii() else data
    different_words = dict.fromkeys(_TELLING_BYTES.findall(searched))
    encoding = chardet.detect(b" ".join(different_words), include_encodings=_ENCODINGS)["encoding"]
    return data.decode(encoding or "utf-8", errors="replace")


def plain(text: object) -> str:
    """Return text that is safe to show on one line. Each character that could control a terminal becomes a space."""
    return _UNSAFE_CHARACTERS.sub(" ", str(text))


def runs_of(numbers: Iterable[int]) -> list[list[int]]:
    """Group ascending numbers into runs of consecutive ones.

    >>> runs_of([1, 2, 3, 7, 9, 10])
    [[1, 2, 3], [7], [9, 10]]
    """
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return runs


def bin_name(low: float, high: float) -> str:
    """Return the label of a histogram's bin. The first bin may start at zero or below, and the last may end at infinity."""
    if low < 1e-6:
        return f"under {high:g}"
    if math.isinf(high):
        return f"{low:g} and over"
    return f"{low:g} to {high:g}"
