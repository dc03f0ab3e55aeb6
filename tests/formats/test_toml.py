"""TOML files as people type and save them."""

from pathlib import Path

import pytest

from fiberhil.core.errors import InputError
from fiberhil.formats.toml import read_toml


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
def test_a_windows_or_mac_file_is_read(tmp_path, line_end):
    lines = [b"\xef\xbb\xbf# 25 \xb0C", b"[a]", b"b = 1.5", b""]
    path = tmp_path / "a.toml"
    path.write_bytes(line_end.join(lines))
    assert read_toml(path) == {"a": {"b": 1.5}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\nb = 2,5\n", "line 2.*decimals with a point"),
        ("a =\xa025\n", "no-break space"),
        ("```toml\na = 25\n```", "backticks"),
        ("a = 25 dB\n", "leave the unit out"),
        ("a = pump1\n", "put text in quotes"),
        ('a = "C:\\Users\\x"\n', "single quotes"),
        ("a = " + "[" * 5000, "nested deeper"),
        ("a = " + "[" * 40 + "]" * 40, "nested deeper"),
        ("a." * 500_000 + "b = 1", "nested deeper"),
        ("#" * 2_100_000, "limit of 2 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_names_the_cause(tmp_path, text, message):
    path = tmp_path / "a.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_toml(path)


@pytest.mark.parametrize("option", ["--limits", "--job"])
def test_an_empty_file_does_not_stand_for_the_defaults(fiberhil, option):
    Path("log.csv").write_text("time_s,pd1_dbm,pd4_dbm\n0,-10,10\n")
    Path("empty.toml").write_text(" \n")
    outcome = fiberhil(f"diagnose log.csv {option} empty.toml")
    assert outcome.status == 2
    assert "empty.toml is empty" in outcome.err
