"""Small pieces of wording. Text from a file must stay text wherever it is shown."""

import math
import re


def plain(text: object) -> str:
    """Take out escape sequences, line breaks and changes of writing direction."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", str(text))


def bin_name(low: float, high: float) -> str:
    if low < 1e-6:
        return f"under {high:g}"
    if math.isinf(high):
        return f"{low:g} and over"
    return f"{low:g} to {high:g}"
