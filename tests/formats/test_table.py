import numpy as np
import pytest

from fiberhil.core.errors import InputError
from fiberhil.datasets.loading import load
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.giles import read_giles_table
from fiberhil.formats.labels_csv import read_labels

ROWS = [[980, 4.3, 0], [1530.5, 6.5, 6.25], [1550, 3, 4.5]]
SPELLINGS = {
    "tabs": "980\t4.3\t0\n1530.5\t6.5\t\t6.25\n1550\t3\t4.5\n",
    "tabs at the ends": "980\t4.3\t0\t\n1530.5\t6.5\t\t6.25\t\n1550\t3\t4.5\t\n",
    "spaces and decimal commas": "  980  4,3 0\n1530,5 6,5   6,25\n1550 3 4,5",
    "semicolons": "\ufeffA;;\r\n;;\r\nWavelength (nm);Alpha;G*\r\n980;4,3;0\r\n;;\r\n1530,5;6,5;6,25\r\n1550;3;4,5\r\n",
    "quoted decimal commas": 'nm,abs,gain\r"980","4,3","0"\r"1530,5","6,5","6,25"\r1550,3,"4,5"\r',
    "columns and rows reordered": "GAIN,note,lambda,Absorption\n4.5,x,1550,3\n6.25,,1530.5,6.5\n0,y,980,4.3\n",
    "units and grouping": '```\nnm,abs,gain\n980 nm,4.3,0\n"1,530.5",6.5,6.25\n1 550,3,4.5\n```\n',
    "comments": "# wavelength absorption gain\n980 4.3 0\n# C band\n1530.5 6.5 6.25\n1550 3 4.5\n",
    "unknown header, empty column": "Wellenlänge,Dämpfung,Gewinn,\n980,4.3,0,\n1530.5,6.5,6.25,\n1550,3,4.5,\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_table(tmp_path, text):
    path = tmp_path / "fiber.txt"
    path.write_bytes(text.encode())
    np.testing.assert_array_equal(read_giles_table(path), ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"980,4.3,0\n1530,nan,6\n", "line 2: absorption_db_per_m is 'nan'"),
        (b"980,4.3,0\n1530,,6\n", "line 2: absorption_db_per_m is ''"),
        (b"nm,alpha,gain\n980,4,3,0\n", "decimal commas need another separator"),
        (b"980;4.3;0\n1,530;6;6\n", "comma on line 2 and a point on line 1"),
        (b"nm,alpha,gain\n1.55 um,4,3\n", "its column is in nm"),
        (b"nm,alpha,gain\n", "no rows"),
        (b"nm,alpha,gain,abs\n1,2,3,4\n", "two columns hold absorption"),
        (b"", "no table found"),
        (b"\0\1\2\0\0\0\0", "not a text file"),
        (b"1" * 5_000_001, "limit of 5 MB"),
        (b"1" * 200_000, "line is longer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_names_the_cause(tmp_path, content, message):
    path = tmp_path / "fiber.csv"
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_giles_table(path)


def test_telemetry_keeps_only_the_features_that_the_file_has(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Night log\nTime (h);Operator;PD4 dBm;pd1_dbm\n0;A;15,1;-10\n0,5;B;15,2;-10\n")
    telemetry = load(path)
    assert telemetry.names == ("pd1_dbm", "pd4_dbm")
    assert telemetry.time_s.tolist() == [0, 1800]
    assert telemetry["pd4_dbm"].tolist() == [15.1, 15.2]


def test_text_is_never_written_as_a_formula(tmp_path):
    path = tmp_path / "out.csv"
    write_table(path, ["name", "loss_db"], [["=1+1", -0.5]])
    assert path.read_text() == "name,loss_db\n'=1+1,-0.5\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time_s,pd1_dbm\n#DIV/0!,-10\n", "line 2: the time '#DIV/0!' is no number"),
        ('time_s,pd1_dbm\n0,-10\n"12,000",-10\n', "may be thousands or a decimal"),
        ("time_s;pd1_dbm\n0;-10\n12.000;-10\n", "may be thousands or a decimal"),
        ("time_s,pd1_dbm,pump1_current_a\n0,-10,0.1\n", "did you mean pump1_current_ma"),
        ("time_s,pd1_dbm\n0,-10\n1,-10\n0,-11\n1,-11\n", "occurs twice"),
    ],
)
def test_nothing_in_telemetry_is_lost_unnoticed(tmp_path, text, message):
    path = tmp_path / "log.csv"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        load(path)


def test_a_bad_first_row_is_no_title(tmp_path):
    path = tmp_path / "fiber.csv"
    path.write_text("980,n/a,0\n1530,6,6\n")
    with pytest.raises(InputError, match="line 1"):
        read_giles_table(path)


def test_labels_take_hours_odd_names_and_notes_with_line_breaks(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text('file,note,class,unit,start_h\n#1.csv,"two\nlines",pump1,Link\u00a0 A,2\n')
    ((_, file, name, group, _, _, start_s, _),) = read_labels(path)
    assert (file, name, group, start_s) == ("#1.csv", "pump1", "Link A", 7200)
