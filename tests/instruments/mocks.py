"""Small mock amplifiers, each with its own dialect, and an attenuator before them. They use none of our code."""

import math
import re
import socketserver
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SOURCE_DBM = 0.0
MW_PER_MA = 0.25  # of output, whatever the input


@dataclass
class Amplifier:
    """Its output follows its mode, and its one pump draws what that output takes."""

    mode: str = "power"
    is_on: bool = False
    gain_db: float = 17.0
    power_dbm: float = 7.0
    set_ma: float = 30.0
    attenuation_db: float = 30.0
    is_open: bool = True
    was_lit: bool = False

    @property
    def input_dbm(self):
        return SOURCE_DBM - self.attenuation_db if self.is_open else -60.0

    @property
    def output_dbm(self):
        if not self.is_on:
            return -60.0
        self.was_lit |= self.is_open
        held_dbm = {"gain": self.input_dbm + self.gain_db, "power": self.power_dbm}
        return held_dbm.get(self.mode, 10 * math.log10(max(self.set_ma, 1e-3) * MW_PER_MA))

    @property
    def current_ma(self):
        return 10 ** (self.output_dbm / 10) / MW_PER_MA if self.is_on else 0.0

    def change(self, **values):
        """Set some fields, and return the empty reply with which most dialects answer a setting."""
        vars(self).update(values)
        return ""

    def settings(self):
        return (self.mode, self.gain_db, self.power_dbm, self.set_ma, self.attenuation_db, self.is_open)


class Dialect:
    """`commands` maps patterns to functions of their groups. `frame` makes the bytes of a reply."""

    command_end = b"\r"
    greeting = b""
    error = "ERR"
    description = ""
    campaign = "output_dbm = [14, 17]"

    def __init__(self, unit):
        self.unit = unit
        self.heard = []

    def commands(self):
        raise NotImplementedError

    def frame(self, command, reply):
        return f"{reply}\r\n"

    def respond(self, command):
        self.heard.append(command)
        for pattern, answer in self.commands().items():
            if found := re.fullmatch(pattern, command):
                return self.frame(command, answer(*found.groups())).encode("latin-1")
        return self.frame(command, self.error).encode("latin-1")


class Attenuator(Dialect):
    command_end = b"\n"

    def commands(self):
        unit = self.unit
        return {
            r"\*IDN\?": lambda: "HEWLETT-PACKARD,HP8156A,MOCK,1.0",
            r":SYST:ERR\?": lambda: '+0,"No error"',
            r":(?:OUTP:APM|INP:LCM|INP:OFFS)\?": lambda: "0",
            r":INP:WAV\?": lambda: "1.55e-6",
            r":INP:WAV .*": lambda: "",
            r":INP:ATT\?": lambda: unit.attenuation_db,
            r":INP:ATT (.*)": lambda value: unit.change(attenuation_db=float(value)),
            r":OUTP:STAT\?": lambda: int(unit.is_open),
            r":OUTP:STAT (.)": lambda value: unit.change(is_open=value == "1"),
        }

    def frame(self, command, reply):
        return "" if reply == "" else f"{reply}\n"


class Shell(Dialect):
    """A greeting, an echo, the prompt `EDFA> `, `=` before a value, and `OK` to a setting."""

    command_end = b"\r\n"
    greeting = b"Welcome <user>\r\nEDFA> "
    error = "ERROR: unknown command"
    campaign = "gain_db = [24, 27]"
    description = """
        line = { prompt = "EDFA> ", echo = true, greeting = true, accepted = "OK", errors = "ERROR{any}" }
        identity.serial = { ask = "sn", reply = "SN={value}" }
        readings.pd1_dbm = { ask = "pin", reply = "PIN={value}" }
        readings.pd4_dbm = { ask = "pout", reply = "POUT={value}" }
        readings.pump1_current_ma = { ask = "ild", reply = "ILD={value}" }
        pumps = { off = "laser off", on = "laser on", ask = "laser", is_off = "LASER=OFF", is_on = "LASER=ON" }
        settings.gain_db = { send = "gain {value}", ask = "gain", reply = "GAIN={value}", unit = "dB", min = 10, max = 30 }
    """

    def commands(self):
        unit = self.unit
        unit.mode = "gain"
        return {
            "sn": lambda: "SN=A-17",
            "pin": lambda: f"PIN={unit.input_dbm:.2f} dBm",
            "pout": lambda: f"POUT = {unit.output_dbm:.2f}dBm",
            "ild": lambda: f"ILD={unit.current_ma:.1f} mA",
            "laser": lambda: f"LASER={'ON' if unit.is_on else 'OFF'}",
            "laser (on|off)": lambda word: unit.change(is_on=word == "on") + "OK",
            "gain": lambda: f"GAIN={unit.gain_db:.1f} dB",
            "gain (.*)": lambda value: unit.change(gain_db=float(value)) + "OK",
        }

    def frame(self, command, reply):
        return f"{command}\r\n{reply}\r\nEDFA> "


class Scpi(Dialect):
    """Bare numbers in W and A, and silence after a setting."""

    command_end = b"\n"
    error = "-113"
    description = """
        line = { command_end = "LF", errors = "-113" }
        identity.model = { ask = "*IDN?", reply = "{any},{value},{any}" }
        identity.serial = { ask = "*IDN?", reply = "{any},{any},{value},{any}" }
        readings.pd1_dbm = { ask = "MEAS:INP?", unit = "W" }
        readings.pd4_dbm = { ask = "MEAS:OUTP?", unit = "W" }
        readings.pump1_current_ma = { ask = "MEAS:CURR?", unit = "A" }
        pumps = { off = "OUTP 0", on = "OUTP 1", ask = "OUTP?", is_off = "0", is_on = "1", wait_s = 0.1 }
        mode.ask = "MODE?"
        mode.power = { enter = "MODE power", reply = "power" }
        mode.current = { enter = "MODE current", reply = "current" }
        settings.output_dbm = { send = "POW {value}", ask = "POW?", unit = "W", decimals = 9 }
        settings.pump1_current_ma = { send = "CURR {value}", ask = "CURR?", unit = "A" }
    """

    def commands(self):
        unit = self.unit
        return {
            r"\*IDN\?": lambda: "Acme,OA-1,4711,2.0",
            r"MEAS:INP\?": lambda: f"{10 ** (unit.input_dbm / 10 - 3):E}",
            r"MEAS:OUTP\?": lambda: f"{10 ** (unit.output_dbm / 10 - 3):E}",
            r"MEAS:CURR\?": lambda: f"{unit.current_ma / 1e3:E}",
            r"OUTP\?": lambda: int(unit.is_on),
            "OUTP (.)": lambda flag: unit.change(is_on=flag == "1"),
            r"MODE\?": lambda: unit.mode.upper(),
            "MODE (.*)": lambda mode: unit.change(mode=mode),
            r"POW\?": lambda: f"{10 ** (unit.power_dbm / 10 - 3):E}",
            "POW (.*)": lambda watts: unit.change(power_dbm=round(10 * math.log10(float(watts)) + 30, 3)),
            r"CURR\?": lambda: f"{unit.set_ma / 1e3:E}",
            "CURR (.*)": lambda amperes: unit.change(set_ma=round(1e3 * float(amperes), 3)),
        }

    def frame(self, command, reply):
        return "" if reply == "" else f"{reply}\n"


class Modem(Dialect):
    """One command gives a page of readings, `OK` ends each reply, and a dark detector reads `LOW`."""

    error = "ERROR"
    description = """
        line = { command_end = '\\r', last_line = "OK", errors = "ERROR", no_light = "LOW" }
        identity.serial = { ask = "AT+SN", reply = "+SN: {value}" }
        readings.pd1_dbm = { ask = "AT+STAT", reply = "Input power (dBm): {value}" }
        readings.pd4_dbm = { ask = "AT+STAT", reply = "Output power (mW): {value}" }
        readings.pump1_current_ma = { ask = "AT+STAT", reply = "Pump: {value}, {any}" }
        readings.pump1_temperature_c = { ask = "AT+STAT", reply = "Pump: {any}, {value}" }
        alarms.los = { ask = "AT+STAT", raised = "Input power (dBm): LOW", clear = "Input {any}" }
        pumps = { off = "AT+LD=0", on = "AT+LD=1", ask = "AT+LD?", is_off = "+LD: 0", is_on = "+LD: 1" }
        settings.output_dbm = { send = "AT+APC={value}", ask = "AT+APC?", reply = "+APC: {value}", unit = "dBm" }
    """

    def commands(self):
        unit = self.unit

        def page():
            input_text = f"{unit.input_dbm:.2f}" if unit.is_open else "LOW"
            powers = (
                f"Input power (dBm): {input_text}\r\nOutput power (mW): {10 ** (unit.output_dbm / 10):.3f}"
            )
            return f"{powers}\r\nPump: {unit.current_ma / 1e3:.4f} A, 77.0 °F"

        return {
            r"AT\+SN": lambda: "+SN: 99",
            r"AT\+STAT": page,
            r"AT\+LD\?": lambda: f"+LD: {unit.is_on:d}",
            r"AT\+LD=(.)": lambda flag: unit.change(is_on=flag == "1"),
            r"AT\+APC\?": lambda: f"+APC: {unit.power_dbm}",
            r"AT\+APC=(.*)": lambda value: unit.change(power_dbm=float(value)),
        }

    def frame(self, command, reply):
        return f"\r\n{reply}\r\n" + ("" if reply == self.error else "\r\nOK\r\n")


class Locked(Dialect):
    """It wants a password and echoes it. Replies end in NUL, and a set point also switches the pumps on."""

    command_end = b";"
    error = "NAK"
    password = "0pen-sesame"
    campaign = "gain_db = [24, 27]"
    description = """
        [line]
        command_end = ";"
        reply_end = "NUL"
        echo = true
        login = "KEY {password}"
        accepted = "ACK"
        errors = "NAK"
        timeout_s = 0.5
        [identity]
        model = { ask = "ID" }
        [readings]
        pd1_dbm = { ask = "ALL", reply = "{value} {any}", unit = "dBm", scale = 0.1 }
        pd4_dbm = { ask = "ALL", reply = "{any} {value} {any}", unit = "dBm", scale = 0.01 }
        pump1_current_ma = { ask = "ALL", reply = "{any} {any} {value}", unit = "mA", scale = 0.1 }
        [pumps]
        off = "STOP"
        ask = "RUN"
        is_off = "IDLE"
        is_on = "G {any}"
        [mode]
        ask = "RUN"
        gain.reply = "G {any}"
        other.reply = "IDLE"
        [settings]
        gain_db = { send = "RUN G {value}", ask = "RUN", reply = "G {value}", unit = "dB", scale = 0.1, only_in_mode = true }
    """
    is_unlocked = False

    def unlock(self, given):
        self.is_unlocked = given == self.password
        return "ACK" if self.is_unlocked else "NAK"

    def commands(self):
        unit = self.unit
        if not self.is_unlocked:
            return {"KEY (.*)": self.unlock}
        return {
            "KEY (.*)": self.unlock,
            "ID": lambda: "LA 200",
            "ALL": lambda: (
                f"{10 * unit.input_dbm:.0f} {100 * unit.output_dbm:.0f} {10 * unit.current_ma:.0f}"
            ),
            "STOP": lambda: unit.change(is_on=False) + "ACK",
            "RUN": lambda: f"G {10 * unit.gain_db:.0f}" if unit.is_on else "IDLE",
            r"RUN G (\d+)": lambda value: (
                unit.change(is_on=True, mode="gain", gain_db=int(value) / 10) + "ACK"
            ),
        }

    def frame(self, command, reply):
        return f"{command}\0{reply}\0"


class FiberLabs(Dialect):
    """Lists with N/A, settings that are repeated back, and a change of mode that switches the output off."""

    error = "??CMD"
    description = "fiberlabs"

    def commands(self):
        unit = self.unit
        modes = ["power", "current"]
        return {
            r"\*IDN\?": lambda: "AMP-FL8013-CB-20, 1.0",
            "MONIN": lambda: f"{unit.input_dbm:.1f},N/A,N/A,N/A",
            "MONOUT": lambda: f"{unit.output_dbm:.2f}, N/A, N/A, N/A",
            "MONLDC,1": lambda: f"{unit.current_ma:.1f}",
            "MON(?:LDT,1|CTMP|TEC,1)": lambda: "25.0",
            "MON...,2": lambda: "??NODTCT",
            "ALMSTAT": lambda: f"ALMSTAT,{4 * (not unit.is_open):02X}",
            "ACTIVE,(.)": lambda flag: unit.change(is_on=flag == "1"),
            "SETMOD,1": lambda: f"SETMOD, 1, {modes.index(unit.mode)}",
            "SETMOD,1,(.)": lambda mode: unit.change(mode=modes[int(mode)], is_on=False),
            "SETALC,1": lambda: f"SETALC,1,{unit.power_dbm:.1f}",
            "SETALC,1,(.*)": lambda value: unit.change(power_dbm=float(value)),
            "SETACC,1": lambda: f"SETACC,1,{unit.set_ma:.0f}",
            r"SETACC,1,(\d+)": lambda value: unit.change(set_ma=float(value)),
        }

    def frame(self, command, reply):
        return f"{reply or command}\r"


class Keopsys(Dialect):
    """Scaled integers, and one command for both the mode and the pumps."""

    error = "*"
    description = "keopsys"

    def commands(self):
        unit = self.unit
        modes = {"1": "current", "2": "power"}
        codes = {"current": "1", "power": "2"}
        return {
            r"SNU\?": lambda: "1234567",
            r"VER\?": lambda: "6.5/V2.41",
            r"PUE\?": lambda: f"{100 * unit.input_dbm:.0f}",
            r"PUS\?": lambda: f"{100 * unit.output_dbm:.0f}",
            r"ID1\?": lambda: f"{unit.current_ma:.0f}",
            r"T(?:D1|CR)\?": lambda: "2500",
            r"ALA\?": lambda: "0000" if unit.is_on else "8000",
            r"ASS\?": lambda: codes[unit.mode] if unit.is_on else "0",
            "ASS=0": lambda: unit.change(is_on=False),
            "ASS=([12])": lambda mode: unit.change(is_on=True, mode=modes[mode]),
            r"CPU\?": lambda: f"{10 * unit.power_dbm:.0f}",
            r"CPU=(\d+)": lambda value: unit.change(power_dbm=int(value) / 10),
            r"IC1\?": lambda: f"{unit.set_ma:.0f}",
            r"IC1=(\d+)": lambda value: unit.change(set_ma=float(value)),
        }

    def frame(self, command, reply):
        ending = {"": "!", "*": "*"}.get(reply, f"={reply}")
        return f"{command[:3]}{ending}\r"


DIALECTS = (Shell, Scpi, Modem, Locked, FiberLabs, Keopsys)


@contextmanager
def listening(dialect):
    """Serve a dialect on loopback, and yield its address."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            pending = b""
            try:
                self.request.sendall(dialect.greeting)
                while data := self.request.recv(4096):
                    *commands, pending = (pending + data).split(dialect.command_end)
                    for command in commands:
                        self.request.sendall(dialect.respond(command.decode("latin-1").strip()))
            except OSError:
                pass

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        finally:
            server.shutdown()


@contextmanager
def mock_bench(kind, max_current_ma=500):
    """Serve an amplifier behind an attenuator, write bench.toml and any unit.toml here, and yield the dialect."""
    unit = Amplifier()
    dialect = kind(unit)
    description = kind.description
    if "\n" in description:
        Path("unit.toml").write_text(description)
        description = "unit.toml"
    with listening(dialect) as amplifier, listening(Attenuator(unit)) as attenuator:
        Path("bench.toml").write_text(
            f'[edfa]\ndriver = "described-edfa"\ndescription = "{description}"\naddress = "{amplifier}"\n'
            f'[attenuator]\ndriver = "hp-8156a"\naddress = "{attenuator}"\n'
            f"[light]\nsource_dbm = {SOURCE_DBM}\n"
            f"[limits]\nmax_output_dbm = 20\nmax_current_ma = {max_current_ma}\n"
        )
        yield dialect


def sweep(kind):
    """Return a quick campaign that suits a dialect."""
    quick = "window = 1\nsettle_s = 0\npoll_s = 0\nreference_every = 0\nreference_polls = 0\n"
    return f'campaign = "sweep"\n{kind.campaign}\ninput_dbm = -10\n{quick}'


def edit(path, old, new):
    """Replace some text in a file, which must hold it."""
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))
