"""The NETCONF driver against a real OpenSSH server, on loopback and with its own configuration.

nss_wrapper gives that server an account of its own, which can run nothing but a small NETCONF responder.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.interruptions import wait_for
from fiberhil.core.errors import InputError, InstrumentError
from fiberhil.instruments.drivers import connect

SSHD = shutil.which("sshd", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
NSS_WRAPPER = next(Path("/usr/lib").glob("*/libnss_wrapper.so"), None)
pytestmark = [
    pytest.mark.skipif(not SSHD, reason="there is no sshd; Debian has it in openssh-server"),
    pytest.mark.skipif(not NSS_WRAPPER, reason="there is no nss_wrapper; Debian has it in libnss-wrapper"),
    pytest.mark.skipif(
        os.geteuid() == 0 and not Path("/run/sshd").is_dir(),
        reason="as root, sshd needs the folder /run/sshd",
    ),
]
PASSWORD = secrets.token_hex(12)
# It speaks NETCONF 1.0, or 1.1 with each reply cut into small chunks.
RESPONDER = r"""
import re, sys
version, take, give = sys.argv[1], sys.stdin.buffer, sys.stdout.buffer
def until(end):
    data = b""
    while not data.endswith(end):
        data += take.read(1) or sys.exit()
    return data
base = "urn:ietf:params:xml:ns:netconf:base:1.0"
give.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<hello xmlns="{base}"><capabilities><capability>'
           f'urn:ietf:params:netconf:base:{version}</capability></capabilities></hello>\n]]>]]>\n'.encode())
give.flush()
until(b"]]>]]>")
while True:
    number = re.search(rb'message-id="(.*?)"', until(b"]]>]]>" if version == "1.0" else b"\n##\n"))[1].decode()
    reply = (f'<rpc-reply xmlns="{base}" message-id="{number}"><data><user><password>hunter2</password></user>'
             '<optical-amplifier xmlns="http://openconfig.net/yang/optical-amplfier"><amplifiers><amplifier>'
             '<name>a</name><state><input-power-total><instant>-12.5</instant></input-power-total></state>'
             '</amplifier></amplifiers></optical-amplifier></data></rpc-reply>').encode()
    chunks = (reply[start:start + 70] for start in range(0, len(reply), 70))
    framed = b"".join(b"\n#%d\n%s" % (len(chunk), chunk) for chunk in chunks) + b"\n##\n"
    give.write(reply + b"]]>]]>" if version == "1.0" else framed)
    give.flush()
"""


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    kinds = {"rsa": "rsa", "ed25519": "ed25519", "user": "rsa"} | {f"other{n}": "ed25519" for n in range(6)}
    for name, kind in kinds.items():
        output_of("ssh-keygen", "-q", "-t", kind, "-b", "2048", "-N", "", "-f", folder / name)
    return folder


class Server(NamedTuple):
    port: int
    log: Path

    @property
    def address(self):
        return f"netconf://operator@127.0.0.1:{self.port}"

    def input_dbm(self, **keys):
        with connect("openconfig-amplifier", self.address, **keys) as edfa:
            return edfa.read()["pd1_dbm"]


@pytest.fixture
def background():
    with ExitStack() as stack:

        def start(*command, **popen):
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, **popen))
            stack.callback(process.terminate)
            return process

        yield start


@pytest.fixture
def sshd(tmp_path, keys, background, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FIBERHIL_NETCONF_PASSWORD", PASSWORD)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    (tmp_path / ".ssh").mkdir()

    def start(host_keys=("rsa",), version="1.1"):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        hashed = output_of("openssl", "passwd", "-6", PASSWORD)
        (tmp_path / "passwd").write_text(
            f"operator:x:{os.geteuid()}:{os.getegid()}::{tmp_path}:/bin/sh\nsshd:x:65534:65534::/:/bin/false\n"
        )
        (tmp_path / "shadow").write_text(f"operator:{hashed}:19000:0:99999:7:::\n")
        (tmp_path / "responder.py").write_text(RESPONDER)
        responder = f"{sys.executable} -IS {tmp_path}/responder.py {version}"
        settings = [
            f"ListenAddress 127.0.0.1:{port}",
            *(f"HostKey {keys / name}" for name in host_keys),
            f"AuthorizedKeysFile {keys}/user.pub",
            f"Subsystem netconf {responder}",
            f"ForceCommand {responder}",
            "DisableForwarding yes\nPermitTTY no\nPermitRootLogin yes\nStrictModes no\nUsePAM no\nPidFile none",
        ]
        (tmp_path / "sshd_config").write_text("\n".join(settings) + "\n")
        accounts = {"NSS_WRAPPER_PASSWD": tmp_path / "passwd", "NSS_WRAPPER_SHADOW": tmp_path / "shadow"}
        wrapped = accounts | {"NSS_WRAPPER_GROUP": "/etc/group", "LD_PRELOAD": NSS_WRAPPER}
        log = tmp_path / "sshd.log"
        log.touch()
        process = background(SSHD, "-D", "-f", tmp_path / "sshd_config", "-E", log, env=wrapped)
        wait_for(lambda: "listening" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return Server(port, log)

    return start


@pytest.fixture
def agent(tmp_path, keys, background, monkeypatch):
    def start(*names):
        path = tmp_path / "agent"
        background("ssh-agent", "-D", "-a", path)
        wait_for(path.exists)
        monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
        output_of("ssh-add", *(keys / name for name in names))

    return start


def public(keys, name):
    return (keys / f"{name}.pub").read_text().strip()


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_an_rsa_host_key_in_the_bench_file(sshd, keys, fiberhil, version):
    server = sshd(version=version)
    Path("b.toml").write_text(
        f'[edfa]\ndriver = "openconfig-amplifier"\naddress = "{server.address}"\nhost_key = "{public(keys, "rsa")}"'
    )
    (state,) = fiberhil("bench check b.toml --json --log log.jsonl").json
    assert state.get("error") is None
    assert state["readings"] == {"pd1_dbm": -12.5}
    assert "Accepted password for operator" in server.log.read_text()
    assert not any(secret in Path("log.jsonl").read_text() for secret in (PASSWORD, "hunter2"))


@pytest.mark.parametrize("is_hashed", [False, True])
def test_known_hosts_with_a_certificate_authority_and_the_less_preferred_key(sshd, keys, tmp_path, is_hashed):
    server = sshd(("ed25519", "rsa"))
    known_hosts = tmp_path / ".ssh/known_hosts"
    known_hosts.write_text(f"[127.0.0.1]:{server.port} {public(keys, 'rsa')}\n")
    if is_hashed:
        output_of("ssh-keygen", "-H", "-f", known_hosts)
    others = (
        f"@cert-authority * {public(keys, 'other0')}\nhalf a line\nother.example {public(keys, 'other1')}\n"
    )
    known_hosts.write_text(others + known_hosts.read_text())
    assert server.input_dbm() == -12.5
    known_hosts.write_text(known_hosts.read_text() + f"@revoked * {public(keys, 'rsa')}\n")
    with pytest.raises(InstrumentError, match="is revoked"):
        server.input_dbm()


def test_a_fingerprint_of_either_key_serves_as_host_key_and_a_wrong_one_gets_no_password(sshd, keys):
    server = sshd(("ed25519", "rsa"))
    lines = {name: output_of("ssh-keygen", "-lf", keys / name) for name in ("ed25519", "rsa", "other0")}
    with pytest.raises(InstrumentError, match="not the bench file's host_key") as refusal:
        server.input_dbm(host_key=lines["other0"].split()[1])
    assert lines["rsa"].split()[1] in str(refusal.value)
    assert "password" not in server.log.read_text()
    assert server.input_dbm(host_key=lines["rsa"].split()[1]) == -12.5
    assert server.input_dbm(host_key=lines["ed25519"]) == -12.5
    with pytest.raises(InputError, match="SHA256"):
        server.input_dbm(host_key="MD5:12:34")


def test_an_agent_with_six_unrelated_keys_does_not_use_up_the_tries(sshd, keys, agent):
    server = sshd()
    agent(*(f"other{n}" for n in range(6)))
    assert server.input_dbm(host_key=public(keys, "rsa")) == -12.5


def test_a_key_in_the_agent_needs_no_password(sshd, keys, agent, monkeypatch):
    server = sshd()
    monkeypatch.delenv("FIBERHIL_NETCONF_PASSWORD")
    agent("other0", "user")
    assert server.input_dbm(host_key=public(keys, "rsa")) == -12.5
    assert "Accepted publickey for operator" in server.log.read_text()


def test_a_wrong_password_is_tried_once(sshd, keys, monkeypatch):
    server = sshd()
    monkeypatch.setenv("FIBERHIL_NETCONF_PASSWORD", "wrong")
    with pytest.raises(InstrumentError, match="refuses the login"):
        server.input_dbm(host_key=public(keys, "rsa"))
    assert server.log.read_text().count("Failed password") == 1
