"""Small pieces of wording. Text from a file must stay text wherever it is shown."""

import codecs
import math
import re

# What Windows, its spreadsheets and OTDRs write, beside UTF-8.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "cp1252", "cp1251"]


def decoded(data: bytes) -> str | None:
    """Return None for what is no text."""
    import charset_normalizer

    found = charset_normalizer.from_bytes(
        data.removeprefix(codecs.BOM_UTF8), cp_isolation=_ENCODINGS, threshold=1.0
    )
    # Symbols make the library doubt UTF-8, but no other text is valid UTF-8 by chance.
    best = next((one for one in found if one.encoding == "utf_8" and b"\0" not in data), found.best())
    return None if best is None else str(best)


def plain(text: object) -> str:
    """Take out escape sequences, line breaks and changes of writing direction, and the bytes of a name that are no text."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", " ", str(text))


def bin_name(low: float, high: float) -> str:
    if low < 1e-6:
        return f"under {high:g}"
    if math.isinf(high):
        return f"{low:g} and over"
    return f"{low:g} to {high:g}"
