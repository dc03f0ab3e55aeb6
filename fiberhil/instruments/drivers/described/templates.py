"""The templates by which a description writes commands and recognizes replies, such as "PIN={value}"."""

import functools
import re
from collections.abc import Collection, Iterable

from fiberhil.core.errors import InputError
from fiberhil.instruments.drivers.quantities import NUMBER, UNIT

# What {value} may stand for in a reply: a number with any unit, text, or a whole number.
READING = rf"(?P<value>(?>{NUMBER}|-inf))(?:\s*[(\[]?(?P<unit>{UNIT})[)\]]?)?"
TEXT = r"(?P<value>[!-~][ -~]*?)"
INTEGER = r"(?P<value>-?\d{1,10})(?![\d.])"
_PLACEHOLDER = re.compile(r"(\{[^{}]*\})")
_OTHER_PATTERNS = {
    "{value:hex}": r"(?:0x)?(?P<hex_value>[0-9a-f]{1,8})(?![0-9a-f])",
    "{address}": r"(?P<address>\d{1,10})",
    "{address:hex}": r"(?:0x)?(?P<hex_address>[0-9a-f]{1,8})",
}


def check(template: str, allowed: Collection[str] = (), needed: Collection[str] = ()) -> str:
    """Return a template, if it holds only `allowed` placeholders, and at least one of any that are `needed`."""
    placeholders = _PLACEHOLDER.findall(template)
    for placeholder in placeholders:
        if placeholder not in allowed:
            choices = " or ".join(allowed) or "none"
            raise InputError(f"{template!r} cannot hold {placeholder}; allowed here: {choices}")
    names = [placeholder.replace(":hex", "") for placeholder in placeholders if placeholder != "{any}"]
    if len(set(names)) < len(names):
        raise InputError(f"{template!r} holds a placeholder twice")
    if needed and set(needed).isdisjoint(placeholders):
        raise InputError(f"{template!r} must hold {' or '.join(needed)}")
    if "{any}{" in template:
        raise InputError(f"{template!r} needs some text after {{any}}, to show where that ends")
    return template


def fill(template: str, **values: str | int) -> str:
    """Put values into a command's placeholders. An integer fills both {NAME} and {NAME:hex}."""
    for name, value in values.items():
        template = template.replace(f"{{{name}}}", str(value))
        if isinstance(value, int):
            template = template.replace(f"{{{name}:hex}}", f"{value:X}")
    return template


def _literal(text: str) -> str:
    """Return the pattern for a template's plain text. Spaces around punctuation are optional, as units differ."""
    if text.isspace():
        return r"\s+"
    tokens = re.findall(r"\w+|[^\w\s]", text)
    return r"\s*" + "".join(re.escape(token) + r"\s*" for token in tokens)


@functools.lru_cache(maxsize=1024)
def _compiled(template: str, value_pattern: str) -> re.Pattern[str]:
    """Turn a template into a regular expression."""
    leading_text, *rest = _PLACEHOLDER.split(template.strip())
    placeholders = rest[0::2]
    following_texts = rest[1::2]
    pattern = _literal(leading_text)
    for position, (placeholder, text) in enumerate(zip(placeholders, following_texts, strict=True), 1):
        following = _literal(text)
        if placeholder == "{value}":
            pattern += f"(?:{value_pattern}){following}"
        elif placeholder != "{any}":
            pattern += _OTHER_PATTERNS[placeholder] + following
        elif position == len(placeholders):
            pattern += f".*{following}"
        else:
            # This {any} ends where its following text first occurs, with no backtracking. Otherwise a list
            # whose second field is unreadable would yield its third.
            pattern += f"(?>.*?{following})"
    return re.compile(pattern, re.IGNORECASE)


def match(templates: Iterable[str], line: str, value_pattern: str = READING) -> re.Match[str] | None:
    """Match a whole line against the first template that fits it, in any letter case."""
    for template in templates:
        if found := _compiled(template, value_pattern).fullmatch(line):
            return found
    return None


def integer(found: re.Match[str], name: str) -> int | None:
    """Return what {NAME} or {NAME:hex} matched, if the template has either."""
    groups = found.groupdict()
    if digits := groups.get(f"hex_{name}"):
        return int(digits, 16)
    if digits := groups.get(name):
        return int(digits)
    return None
