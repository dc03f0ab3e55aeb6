"""Log in to a unit over SSH. paramiko belongs to the extra `netconf`, so it is imported only when it is needed."""

import logging
import socket
from contextlib import closing, suppress
from typing import Any, NamedTuple

from fiberhil.core.errors import InstrumentError, LinkError
from fiberhil.instruments.drivers import host_keys

Transport = Any  # of paramiko
_RSA = "ssh-rsa"  # the name of the key, whichever hash signs with it


class Login(NamedTuple):
    """`password` is None if its variable, `password_env`, is not set. `host_key` is None to use known_hosts."""

    host: str
    port: int
    user: str
    password: str | None
    password_env: str
    host_key: str | None
    timeout_s: float

    @property
    def place(self) -> str:
        return f"{self.user}@{self.host}:{self.port}"


def logged_in(login: Login) -> Transport:
    """Connect, check the host key, log in, and return paramiko's transport.

    No password is sent until the key is trusted. A wrong key or a refused login raises `InstrumentError`,
    which the driver does not retry, since that could lock the account.
    """
    # Otherwise each failed connection prints a traceback, beside the error that it raises.
    logger = logging.getLogger("paramiko")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    transport = _trusted_transport(login)
    try:
        _authenticate(transport, login)
    except BaseException:
        transport.close()
        raise
    return transport


def _key_type(algorithm: str) -> str:
    """Return the type of key that a signature algorithm uses."""
    return _RSA if algorithm.startswith("rsa-sha2") else algorithm


def _trusted_transport(login: Login) -> Transport:
    """Return a transport on which the unit has shown a trusted host key.

    A unit may have several keys, and shows one on each connection. A bare fingerprint does not say which type
    of key it is of, so then each type is asked for in turn.
    """
    from paramiko.ssh_exception import IncompatiblePeer

    given = (login.host_key or "").strip()
    if given:
        trust = host_keys.given_trust(given)
    else:
        trust = host_keys.known_trust(login.host, login.port)
    knows_only_a_fingerprint = bool(trust.accepted) and not trust.key_types
    shown: dict[str, str] = {}  # fingerprints, by the type of the key
    while True:
        try:
            transport = _negotiated(login, trust.key_types, set(shown))
        except IncompatiblePeer as error:
            if not shown:
                raise InstrumentError(
                    f"{login.place} offers no SSH algorithm that is still safe: {error}"
                ) from None
            break
        key = transport.get_remote_server_key()
        fingerprint = host_keys.fingerprint(key.asbytes())
        if fingerprint in trust.accepted - trust.revoked:
            return transport
        transport.close()
        is_new = key.get_name() not in shown
        shown[key.get_name()] = fingerprint
        if not (knows_only_a_fingerprint and is_new):
            break
    problem = _why_untrusted(set(shown.values()), trust, is_given=bool(given))
    raise InstrumentError(f"the host key of {login.place}, {' or '.join(shown.values())}, {problem}")


def _why_untrusted(fingerprints: set[str], trust: host_keys.Trust, is_given: bool) -> str:
    if is_given:
        return "is not the bench file's host_key"
    if trust.revoked & fingerprints:
        return "is revoked in known_hosts"
    if trust.accepted:
        return "is not the one in known_hosts; find out why it has changed"
    return "is not in known_hosts; check it, and give it as host_key"


def _negotiated(login: Login, wanted_types: set[str], seen_types: set[str]) -> Transport:
    """Open an SSH connection. Ask for a host key of the `wanted_types` first, and for none of the `seen_types`."""
    import paramiko

    link = socket.create_connection((login.host, login.port), login.timeout_s)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    transport = paramiko.Transport(link)
    try:
        transport.banner_timeout = transport.auth_timeout = transport.channel_timeout = login.timeout_s
        options = transport.get_security_options()
        offered = [name for name in options.key_types if _key_type(name) not in seen_types]
        options.key_types = sorted(offered, key=lambda name: _key_type(name) not in wanted_types)
        transport.start_client(timeout=login.timeout_s)
        transport.get_remote_server_key()  # this raises if the time ran out
    except BaseException:
        transport.close()
        raise
    return transport


def _authenticate(transport: Transport, login: Login) -> None:
    """Try the password first, since an agent's unrelated keys would use up the tries that the server allows."""
    if login.password:
        _try(transport.auth_password, login.user, login.password)
    keys_tried = 0
    if not transport.is_authenticated():
        keys_tried = _try_agent_keys(transport, login.user)
    if login.password == "" and _may_try_again(transport):  # only a virtual unit takes an empty password
        _try(transport.auth_password, login.user, "")
    if transport.is_authenticated():
        return
    if not transport.is_active() and not keys_tried:
        raise LinkError("the link dropped during the login")
    agent_note = f", and {keys_tried} keys of the SSH agent" if keys_tried else ""
    raise InstrumentError(
        f"{login.place} refuses the login{agent_note}; put its password in {login.password_env}, or its key in an SSH agent"
    )


def _may_try_again(transport: Transport) -> bool:
    return transport.is_active() and not transport.is_authenticated()


def _try_agent_keys(transport: Transport, user: str) -> int:
    """Offer the SSH agent's keys until one is accepted, and return how many were tried."""
    import paramiko

    keys_tried = 0
    with suppress(paramiko.SSHException, OSError), closing(paramiko.Agent()) as agent:
        for key in agent.get_keys():
            if _may_try_again(transport):
                keys_tried += 1
                _try(transport.auth_publickey, user, key)
    return keys_tried


def _try(method: Any, user: str, credential: object) -> None:
    """Try one way of logging in. The caller asks the transport whether it worked."""
    import paramiko

    try:
        method(user, credential)
    except paramiko.AuthenticationException as error:
        if "timeout" in str(error).lower():  # paramiko has no other sign of it
            raise LinkError("the login is not answered") from None
    except (paramiko.SSHException, EOFError):
        pass  # the caller sees that the link is gone
