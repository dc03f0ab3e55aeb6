"""Which SSH host keys a unit may show: the one in its bench file, or else those in OpenSSH's known_hosts files."""

import base64
import hashlib
import hmac
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import InputError

_FILES = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_SSH_PORT = 22  # known_hosts names any other port
_LENGTH_BYTES = 4
_HASHED_NAME = "|1|"
_FINGERPRINT = re.compile(r"SHA256:([A-Za-z0-9+/]{43})", re.IGNORECASE)
_KEY = re.compile(r"AAAA[A-Za-z0-9+/]+=*")  # a key starts with a small 32-bit length, which is AAAA in base64


class Trust(NamedTuple):
    """The SHA-256 fingerprints that are accepted and revoked, and the types of the accepted keys, if known."""

    accepted: set[str]
    revoked: set[str]
    key_types: set[str]


def fingerprint(key: bytes) -> str:
    """Return a key's fingerprint as ssh-keygen prints it."""
    return "SHA256:" + base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")


def given_trust(host_key: str) -> Trust:
    """Trust the key that a bench file gives: as a fingerprint, or as a line of known_hosts or of a .pub file."""
    if found := _FINGERPRINT.search(host_key):
        return Trust(accepted={f"SHA256:{found[1]}"}, revoked=set(), key_types=set())
    for word in host_key.split():
        if _KEY.fullmatch(word):
            with suppress(ValueError):
                key = base64.b64decode(word)
                return Trust(accepted={fingerprint(key)}, revoked=set(), key_types={_type_of(key)})
    raise InputError(
        'edfa: host_key must be a key, as "ssh-ed25519 AAAA...", or its fingerprint, as "SHA256:..."'
    )


def _type_of(key: bytes) -> str:
    """A key starts with the length of its type's name, and then that name."""
    name_length = int.from_bytes(key[:_LENGTH_BYTES], "big")
    return key[_LENGTH_BYTES : _LENGTH_BYTES + name_length].decode()


def known_trust(host: str, port: int) -> Trust:
    """Trust the keys that known_hosts has for a host. An unusable line, such as a certificate authority's, is skipped."""
    name = host if port == _SSH_PORT else f"[{host}]:{port}"
    trust = Trust(accepted=set(), revoked=set(), key_types=set())
    for line in _known_lines():
        words = line.split()
        marker = ""
        if words and words[0].startswith("@"):
            marker = words.pop(0)
        if len(words) < 3 or words[0].startswith("#"):
            continue
        host_patterns, key_type, encoded_key = words[:3]
        with suppress(ValueError):
            if not _names_host(host_patterns, name):
                continue
            key_fingerprint = fingerprint(base64.b64decode(encoded_key))
            if marker == "@revoked":
                trust.revoked.add(key_fingerprint)
            elif not marker:
                trust.accepted.add(key_fingerprint)
                trust.key_types.add(key_type)
    return trust


def _known_lines() -> list[str]:
    lines = []
    for name in _FILES:
        with suppress(OSError):
            lines += Path(name).expanduser().read_text(encoding="utf-8", errors="replace").splitlines()
    return lines


def _names_host(patterns: str, name: str) -> bool:
    """Return whether the first field of a known_hosts line names a host, as sshd(8) describes.

    That field is a hashed name, or a list of patterns with * and ?. A pattern that starts with ! excludes a host.
    """
    if patterns.startswith(_HASHED_NAME):
        salt, digest = patterns.removeprefix(_HASHED_NAME).split("|")
        return hmac.digest(base64.b64decode(salt), name.encode(), "sha1") == base64.b64decode(digest)
    is_named = False
    for pattern in patterns.split(","):
        expression = re.escape(pattern.removeprefix("!")).replace(r"\*", ".*").replace(r"\?", ".")
        if re.fullmatch(expression, name, re.IGNORECASE):
            if pattern.startswith("!"):
                return False
            is_named = True
    return is_named
