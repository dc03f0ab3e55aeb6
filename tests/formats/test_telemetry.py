"""Tables of telemetry as management systems export them."""

import numpy as np
import pytest

import fiberhil as library
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import NO_POWER_DBM, units_of
from fiberhil.formats.table import rows as table_rows

NAN = np.nan
HEADER = "time,unit,pd1_dbm,pd4_dbm"


@pytest.fixture
def read(tmp_path):
    def call(*lines, encoding="utf-8", **columns):
        path = tmp_path / "export.csv"
        path.write_text("\n".join(lines) + "\n", encoding=encoding)
        return library.read(path, columns=columns)

    return call


def fleet(units=("A", "B", "C"), polls=12):
    """Return rows a second apart, in rounds of 15 minutes. Each unit has its own input."""
    rows = []
    for poll in range(polls):
        for number, unit in enumerate(units):
            time = f"2026-03-14 {8 + poll // 4:02}:{15 * (poll % 4):02}:{number:02}"
            rows.append(f"{time},{unit},{-15 - number - poll / 100:.2f},{3 + poll / 100:.2f}")
    return rows


def names(record):
    return [telemetry.unit for telemetry in units_of(record)]


@pytest.mark.parametrize(
    ("cell", "value_dbm"),
    [
        *[
            (cell, -15)
            for cell in ("-15 dBm", "-15dBm", "−15.0", '"-15,0"', " -15 ", "0.0316228 mW", "31.6228 µW")
        ],
        *[(cell, NO_POWER_DBM) for cell in ("LOS", "No light", "-inf", "Low", "0 mW", "Loss of signal")],
        *[(cell, NAN) for cell in ("", "n/a", "ERR", "#DIV/0!", "65535", "-9999", "-327.68", "250", "3 V")],
        *[(cell, -15) for cell in ("(15.0)", "15.0-", "\uff0d\uff11\uff15")],
        ("<-40", -40),
    ],
)
def test_a_poll_counts_for_the_readings_that_it_has(read, cell, value_dbm):
    telemetry = read("time,pd1_dbm,pd4_dbm", "0,-10,3", f"60,{cell},4", "120,-10,5")
    np.testing.assert_allclose(telemetry.values, [[-10, 3], [value_dbm, 4], [-10, 5]], atol=1e-4)


@pytest.mark.parametrize(
    ("header", "cell", "name", "value"),
    [
        ("Input Power (mW)", "0.1", "pd1_dbm", -10),
        ("input_power_uw", "100", "pd1_dbm", -10),
        ("Pin [0.1 dBm]", "-100", "pd1_dbm", -10),
        ("Pump 2 current (A)", "0.25", "pump2_current_ma", 250),
        ("Pump current (mA)", '"1,050.5"', "pump1_current_ma", 1050.5),
        ("Pump current (mA)", "1\xa0050", "pump1_current_ma", 1050),
        ("Pump1 Current Limit (mA)", "450", "pump1_limit_ma", 450),
        ("Temperature (°F)", "212", "case_temperature_c", 100),
        ("Pump 2 Temp", "68", "pump2_temperature_c", 68),
        ("LaserTemperature", "25", "pump1_temperature_c", 25),
        ("TEC current 2 (mA)", "-30", "pump2_tec_current_ma", -30),
        ("Supply voltage (mV)", "4900", "supply_voltage_v", 4.9),
        ("state/optical-return-loss/instant", "12", "return_loss_db", 12),
        ("state/output-voa", "3", "output_voa_db", 3),
        ("state/enabled", "false", "enabled", 0),
        ("Admin State", "UP", "enabled", 1),
        ("Muted", "yes", "enabled", 0),
        ("Control mode", "OFF", "enabled", 0),
        ("Gain Alarm", "Raised", "gain_alarm", 1),
        ("LOS", "false", "los_alarm", 0),
        ("Pump bias alarm", "MAJOR", "pump_alarm", 1),
        ("TempAlarm", "1", "other_alarm", 1),
        ("Alarms", "None", "other_alarm", 0),
        ("Alarms", "HIGH_REFLECTION", "other_alarm", 1),
        ("Alarms", "LOS", "los_alarm", 1),
    ],
)
def test_makers_headers_and_units(read, header, cell, name, value):
    assert read(f"time,pd4_dbm,{header}", f"0,3,{cell}")[name][0] == pytest.approx(value)


def test_a_threshold_is_no_alarm_and_a_current_needs_its_unit(read):
    telemetry = read("time,pd4_dbm,LOS alarm threshold,Pump current", "0,3,-35,0.2")
    assert telemetry.names == ("pd4_dbm",)
    assert "pump1_current_ma" in telemetry.notes[0]


def test_a_mode_that_changes_becomes_a_reading(read):
    assert read("time,pd4_dbm,mode", "0,3,APC", "1,3,Constant Power").mode == "power"
    changing = read("time,pd4_dbm,mode", "0,3,AGC", "1,3,APC")
    assert (changing.mode, changing["holds_power"].tolist()) == ("", [0, 1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("35,203", "tenths of a dBm"),
        ("-150,30", "tenths of a dBm"),
        ("-120,20", "tenths of a dBm"),
        ("-35,38", "tenths of a dBm"),
        ("-125,-10", "tenths of a dBm"),
        ("-15,63.1", "seems to be in mW"),
        ("-1500,300", "hundredths of a dBm"),
        ("0.0316,2.0", "seem to be in mW"),
        ("0.5,63.1", "seems to be in mW"),
        ("0.1,20", "may be in mW or in dBm"),
    ],
)
def test_powers_in_another_unit_are_refused_with_that_unit(read, row, message):
    with pytest.raises(InputError, match=message):
        read("time,InputPower,OutputPower", f"0,{row}", f"60,{row}")


def test_telling_the_unit_of_a_power_works(read):
    lines = ("time,InputPower,OutputPower", "0,0.1,10")
    assert read(*lines, pd1_mw="InputPower", pd4_mw="OutputPower").values.tolist() == [[-10, 10]]
    assert read(*lines, pd1_dbm="InputPower", pd4_dbm="OutputPower").values.tolist() == [[0.1, 10]]
    assert read("time,InputPower,OutputPower,Gain", "0,0.1,10,9.9").values.tolist() == [[0.1, 10, 9.9]]


@pytest.mark.parametrize("header", ["NE Name", "Node", "hostname", "Site ID", "Amplifier name", "ID"])
def test_a_managers_header_for_the_name(read, header):
    assert names(read(f"time,{header},pd1_dbm,pd4_dbm", *fleet())) == ["A", "B", "C"]


def test_a_name_spans_two_columns_where_one_is_not_enough(read):
    both = read("time,NE,name,pd1_dbm,pd4_dbm", *fleet(["X,BA", "Y,BA", "Y,PA"]))
    assert names(both) == ["PA", "X/BA", "Y/BA"]
    assert both.find(read("time,NE,name,pd1_dbm,pd4_dbm", *fleet(["y,BA"]))).unit == "Y/BA"
    assert names(read("time,NE,Port,pd1_dbm,pd4_dbm", *fleet(["X,1", "X,2"]))) == ["X/1", "X/2"]


@pytest.mark.parametrize("units", [["Nord", "Süd"], ["1", "2", "3"]])
def test_names_under_an_unknown_header_are_asked_for(read, units):
    lines = ["time,Standort,pd1_dbm,pd4_dbm", *fleet(units)]
    with pytest.raises(InputError, match="'unit': 'Standort'"):
        read(*lines)
    assert names(read(*lines, unit="Standort")) == units


def test_the_user_joins_two_columns_into_a_name(read):
    lines = ["time,Ort,Weg,pd1_dbm,pd4_dbm", *fleet(["X,Ost", "X,West"])]
    assert names(read(*lines, unit="Ort+Weg")) == ["X/Ost", "X/West"]


def test_a_row_number_or_a_state_is_no_name(read):
    rows = [f"{number},{number},{'UP' if number % 2 else 'DOWN'},-15,3" for number in range(20)]
    assert read("time,ID,Link,pd1_dbm,pd4_dbm", *rows).unit == ""


def test_a_hole_that_a_loss_of_power_has_left_costs_no_other_row(read):
    rows = fleet()
    assert read(HEADER, *rows[:9], "\0" * 500 + rows[9], *rows[10:]) == read(HEADER, *rows)


@pytest.mark.parametrize("header", ["ID", "Serial", "IP address"])
def test_an_identifier_that_changes_does_not_split_a_named_amplifier(read, header):
    rows = [f"{row},x{number // 7}" for number, row in enumerate(fleet())]
    assert read(f"{HEADER},{header}", *rows) == read(HEADER, *fleet())


def test_a_unit_of_measure_is_no_name(read):
    assert names(read("time,NE,Input,Output,Unit", *(f"{row},dBm" for row in fleet()))) == ["A", "B", "C"]
    with pytest.raises(InputError, match=r"as in Input \(mW\)"):
        read("time,Input,Output,Unit", "0,1.5,25,mW")
    assert read("time,Input (mW),Output (mW),Unit", "0,1,10,mW").values.tolist() == [[0, 10]]


def test_an_unknown_name_is_asked_for_although_its_amplifier_falls_silent(read):
    rows = [row for number, row in enumerate(fleet(["Nord", "Süd"], 40)) if number < 16 or "Nord" in row]
    with pytest.raises(InputError, match="'unit': 'Ort'"):
        read("Collection Time,Ort,pd1_dbm,pd4_dbm", *rows)


def test_a_date_without_its_time_is_not_midnight(read):
    rows = ["2026-03-14,08:00,3", "14.03.2026,08:15,4", "2026-03-14,08:30,5", "2026-03-14,,-60"]
    telemetry = read("Date,Time,pd4_dbm", *rows)
    assert (telemetry.time_s - telemetry.time_s[0]).tolist() == [0, 900, 1800, 1800]
    assert telemetry["pd4_dbm"][-1] == -60


@pytest.mark.parametrize("seed", range(10))
def test_random_remarks_noisy_counts_and_the_calendar_are_no_names(read, seed):
    rng = np.random.default_rng(seed)
    rows = [
        f"{row},{rng.choice(['Ann', 'Bob', 'Eve'])},{rng.integers(3000, 3005)},{15 * (number % 4)}"
        for number, row in enumerate(fleet(["A"], 40))
    ]
    assert read(f"{HEADER},Operator,Fan,Minute", *rows).unit == "A"


@pytest.mark.parametrize("first_shifted_poll", [0, 10, 19])
def test_one_wrong_clock_silences_no_other_amplifier_and_hides_no_silence(read, first_shifted_poll):
    rows = []
    for poll in range(20):
        rows += [f"{60 * poll + 3600 * (poll >= first_shifted_poll)},A,-15,3", f"{60 * poll},B,-15,3"]
        rows += [f"{60 * poll},C,-15,3", f"{60 * poll},D,{'-15,3' if poll < 15 else ','}"]
        if poll < 15:
            rows.append(f"{60 * poll},E,-15,3")
    ends_s = [telemetry.silent_until_s for telemetry in read(HEADER, *rows).units]
    assert ends_s == [None, None, None, 1140, 1140]


def test_a_booster_at_its_output_limit_is_not_taken_to_be_in_milliwatts(read):
    assert read("time,pd1_dbm,pd4_dbm,gain_set_db", "0,0.15,20.81,23")["pd4_dbm"] == [20.81]


def test_merged_cells_name_their_rows(read):
    record = read(HEADER, "0,A,-15,3", "60,,-15,3", "0,B,-15,3", "60,,-15,3")
    assert [len(telemetry.time_s) for telemetry in record.units] == [2, 2]


def test_rows_of_one_time_are_one_poll_unless_they_differ(read):
    rows = ["0,A,-15,", "0,a,,3", "60,A,-15,4", "60,A,-15,4", "120,A,-15,5", "120,A,-15,-60"]
    telemetry = read(HEADER, *rows)
    assert (telemetry.time_s.tolist(), telemetry["pd4_dbm"].tolist()) == ([0, 60, 120, 120], [3, 4, 5, -60])


@pytest.mark.parametrize("time", ["", "#VALUE!", "1970-01-01 00:00:00", "2062-03-14 09:00:00"])
def test_a_row_without_a_usable_time_keeps_its_place_and_its_readings(read, time):
    rows = fleet(["A"], polls=30)
    rows[4] = f"{time},A,-15,-60"
    telemetry = read(HEADER, *rows)
    assert telemetry["pd4_dbm"].argmin() == 4
    assert "line 6" in telemetry.notes[0]


def test_totals_and_a_repeated_header_are_no_polls(read):
    rows = fleet()
    clean = read(HEADER, *rows)
    assert read(HEADER, *rows[:9], "Page 2", HEADER.upper(), *rows[9:], "Average,,-16,3") == clean


def reordered(rows, order, separator=","):
    new_rows = []
    for row in rows:
        cells = row.split(",")
        new_rows.append(separator.join(cells[column] for column in order))
    return new_rows


@pytest.mark.parametrize(
    ("header", "order", "separator"),
    [
        ("time,unit,pd4_dbm,pd1_dbm", [0, 1, 3, 2], ","),
        ("Amplifier,Output Power (dBm),Timestamp,Input Power (dBm)", [1, 3, 0, 2], ","),
        ("unit;time;pd1_dbm;pd4_dbm", [1, 0, 2, 3], ";"),
    ],
)
def test_rows_under_a_second_header_are_read_by_that_header(read, header, order, separator):
    rows = fleet()
    middle = reordered(rows[9:20], order, separator)
    assert read(HEADER, *rows[:9], header, *middle, HEADER, *rows[20:]) == read(HEADER, *rows)


def test_a_second_header_may_add_or_drop_a_column(read):
    record = read(HEADER, "0,A,-15,3", "0,B,-16,3", "time,unit,pd4_dbm,Case Temp", "60,a,4,35", "60,C,5,36")
    assert names(record) == ["A", "B", "C"]
    np.testing.assert_array_equal(record["A"].values, [[-15, 3, NAN], [NAN, 4, 35]])


def test_two_sites_under_two_headers_keep_their_amplifiers_apart(read):
    record = read("time,NE,name,pd1_dbm,pd4_dbm", "0,X,BA,-15,3", "time,NE,name,pd4_dbm", "60,Y,BA,4")
    assert names(record) == ["X/BA", "Y/BA"]


def test_unreadable_rows_under_a_second_header_are_listed_and_change_no_amplifier(read):
    record = read(HEADER, *fleet(), "unit,pd1_dbm,pd4_dbm", "D,-15,-60")
    assert record.units == read(HEADER, *fleet()).units
    (unreadable,) = record.unreadable
    assert unreadable.unit == "rows under line 38"
    assert "no column time_s or time" in unreadable.reason


@pytest.mark.parametrize(
    ("separator", "input_cell", "current_cell", "current_ma"),
    [
        (",", "-15.2", '"1,050"', 1050),
        (",", "-15.2", '"1,050 mA"', 1050),
        (",", '"-15,2"', '"1,050"', 1.05),
        (";", "-15,2", "1.050", 1050),
        (";", "-15.2", "1.050", 1.05),
    ],
)
def test_the_tables_other_numbers_show_what_a_mark_means(
    read, separator, input_cell, current_cell, current_ma
):
    header = separator.join(["time", "pd1_dbm", "pump1_current_ma"])
    telemetry = read(header, separator.join(["0", input_cell, current_cell]))
    assert telemetry["pump1_current_ma"].tolist() == [current_ma]


def test_a_number_that_stays_ambiguous_costs_only_its_own_amplifier(read):
    record = read(f"{HEADER},pump1_current_ma", "0,A,-15,3,950", '0,B,-15,3,"1,050"', "0,C,-15,3,900")
    assert names(record) == ["A", "C"]
    (unreadable,) = record.unreadable
    assert unreadable.unit == "B"
    assert "line 3: pump1_current_ma is '1,050', which may be thousands" in unreadable.reason


@pytest.mark.parametrize(
    "rows",
    [
        ["0,101,-15,5", "0,102,-15,5", "0,103,-15,5"],
        ["0,101,-15,5", "1,102,-12,5", "2,103,-18,-2"],
        ["600,101,-15,5", "30,102,-12,5", "300,103,-18,-2"],
    ],
    ids=["one time", "one round", "out of order"],
)
def test_amplifiers_with_a_numeric_id_that_are_polled_once_are_not_merged(read, rows):
    assert names(read("time,ID,pd1_dbm,pd4_dbm", *rows)) == ["101", "102", "103"]


@pytest.mark.parametrize(
    "rows",
    [["0,101,-15,5", "1,102,-15,5", "2,103,-15,-2"], ["0,101,-15,5", "60,102,-12,5", "120,103,-18,5"]],
)
def test_an_id_that_may_number_either_rows_or_amplifiers_is_asked_about(read, rows):
    with pytest.raises(InputError, match="'unit': 'ID'"):
        read("time,ID,pd1_dbm,pd4_dbm", *rows)
    assert names(read("time,ID,pd1_dbm,pd4_dbm", *rows, unit="ID")) == ["101", "102", "103"]


def test_an_id_that_counts_the_polls_of_a_steady_amplifier_is_no_name(read):
    telemetry = read("time,ID,pd1_dbm,pd4_dbm", "0,7,-15.02,5", "900,8,-15.05,5", "1800,9,-15.01,-2")
    assert (telemetry.unit, len(telemetry.time_s)) == ("", 3)


def test_an_id_tells_apart_the_amplifiers_of_one_site_in_one_round(read):
    record = read("time,Site,ID,pd1_dbm,pd4_dbm", "0,X,1,-15,5", "0,X,2,-12,-2", "0,Y,3,-15,5")
    assert names(record) == ["X/1", "X/2", "Y"]


@pytest.mark.parametrize(
    ("header", "healthy", "in_alarm"),
    [
        ("Status", "OK", "ALARM"),
        ("Status", "Running", "Major alarm"),
        ("Severity", "Cleared", "Critical"),
        ("Perceived Severity", "", "minor(5)"),
        ("Oper State", "IS-NR", "OOS-AU"),
        ("Health", "No fault", "Degraded"),
        ("Status", "\uff2f\uff2b", "\uff2d\uff41\uff4a\uff4f\uff52"),  # in full-width letters
        ("Alarms", "\uff2f\uff2b", "Major"),
        ("Pump 2 Status", "ON", "FAIL"),
    ],
)
def test_an_amplifier_whose_status_is_an_alarm_fails(tmp_path, header, healthy, in_alarm):
    lines = [f"{HEADER},{header}"]
    for row in fleet(["A", "B"]):
        lines.append(f"{row},{in_alarm if ',B,' in row else healthy}")
    path = tmp_path / "export.csv"
    path.write_text("\n".join(lines))
    frame = library.diagnose(path).to_frame()
    assert dict(zip(frame["unit"], frame["verdict"], strict=True)) == {"A": "pass", "B": "fail"}


def test_a_status_about_a_failed_poll_or_a_unit_that_is_off_raises_no_alarm(read):
    rows = ["0,-15,5,1,Up", "60,,,,Error", "120,-15,-60,0,Down", "180,-15,5,1,Down"]
    telemetry = read("time,pd1_dbm,pd4_dbm,enabled,Status", *rows)
    np.testing.assert_array_equal(telemetry["other_alarm"], [0, NAN, 1])


def test_an_unknown_status_is_named_in_a_note_and_can_be_made_an_alarm(read):
    lines = ["time,pd1_dbm,pd4_dbm,Status", "0,-15,5,0", "60,-15,5,3"]
    assert "'other_alarm': 'Status'" in read(*lines).notes[0]
    assert read(*lines, other_alarm="Status")["other_alarm"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [("ERR,ERR", "no row holds"), (",", "no row holds"), ("0.03,2.0", "mW"), ("-150,30", "tenths")],
)
def test_a_unit_that_cannot_be_read_is_listed_with_the_reason(read, cells, reason):
    record = read(HEADER, *fleet(), *(f"2026-03-14 08:0{minute}:00,D,{cells}" for minute in range(5)))
    ((name, why),) = record.unreadable
    assert (names(record), name, reason in why) == (["A", "B", "C"], "D", True)


@pytest.mark.parametrize("seed", range(20))
def test_spoiling_one_units_rows_changes_no_other_unit(read, seed):
    rng = np.random.default_rng(seed)
    rows = fleet()
    clean = read(HEADER, *rows)
    for place in rng.choice(range(1, len(rows), 3), 4):
        cells = rows[place].split(",")
        cells[rng.choice([0, 2, 3])] = rng.choice(["", "LOS", "x", "1e99", "1,2,3", "-15 dBm", "#N/A", "0"])
        rows[place] = ",".join(cells)
    spoilt = read(HEADER, *rows, rows[1])
    assert (spoilt["A"], spoilt["C"]) == (clean["A"], clean["C"])


def test_neither_the_order_of_rows_nor_the_size_of_a_block_matters(read, monkeypatch):
    rows = fleet()
    clean = read(HEADER, *rows)
    monkeypatch.setattr(table_rows, "_CELLS_PER_BLOCK", 20)
    assert read(HEADER, *np.random.default_rng(0).permutation([*rows, "", ",,,", "# note"])) == clean


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_gaps_a_silence_and_the_mode_survive_a_conversion(read, tmp_path, suffix):
    telemetry = read("time,pd1_dbm,pd4_dbm,mode", "0,-15,3,APC", "60,,4,APC", "900,,,")
    library.write(telemetry, tmp_path / f"again{suffix}")
    again = library.read(tmp_path / f"again{suffix}")
    np.testing.assert_array_equal(again.values, [[-15, 3], [NAN, 4]])
    assert (again.mode, again.silent_until_s, again.whole().names) == ("power", 900, ("pd4_dbm",))


@pytest.mark.parametrize("polls_before", [1, 1000])
@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *[("cp1252", name) for name in ("Köln", "Orléans", "Málaga", "Göteborg", "São Paulo")],
        *[("cp1251", name) for name in ("Север", "Минск")],
        *[(encoding, "Köln 北京") for encoding in ("utf-8", "utf-16")],
    ],
)
def test_a_name_in_any_encoding_wherever_it_first_comes(read, encoding, name, polls_before):
    rows = [f"{60 * poll},A,-15.00,3.00" for poll in range(polls_before)]
    assert names(read(HEADER, *rows, f"0,{name},-15,3", encoding=encoding)) == ["A", name]


@pytest.mark.parametrize(
    "rows",
    [
        ["0,Oslo,-15,-2", "1,Bergen,-12,5", "2,Hamar,-18,5"],
        ["0,Oslo,-15,5", "60,Oslo,-15,5", "120,Oslo,-15,5", "1,Bergen,-15,5", "61,Bergen,-15,5"],
        ["0,Oslo,-15,-2", "60,Oslo,-15,-2", "120,Bergen,-15,5", "180,Bergen,-15,5"],
    ],
)
def test_amplifiers_in_blocks_under_an_unknown_header_are_not_merged(read, rows):
    lines = ["time,Standort,pd1_dbm,pd4_dbm", *rows]
    with pytest.raises(InputError, match="'unit': 'Standort'"):
        read(*lines)
    assert {"Oslo", "Bergen"} <= set(names(read(*lines, unit="Standort")))


def test_a_text_that_changes_while_the_readings_go_on_is_no_name(read):
    rows = [f"{60 * poll},R{poll // 5},-15,5" for poll in range(10)]
    assert read("time,Firmware,pd1_dbm,pd4_dbm", *rows).unit == ""


def test_numbered_nodes_that_are_polled_once_are_not_merged(read):
    rows = [f"{second},{101 + second},-15,5" for second in range(3)]
    assert names(read("time,Node,pd1_dbm,pd4_dbm", *rows)) == ["101", "102", "103"]
    rows = [f"{row},BA" for row in rows]
    assert names(read("time,Node,pd1_dbm,pd4_dbm,unit", *rows)) == ["101/BA", "102/BA", "103/BA"]
    assert names(read("time,Object ID,pd1_dbm,pd4_dbm,unit", *rows)) == ["BA"]


@pytest.mark.parametrize(
    ("header", "cell", "is_raised"),
    [
        ("Pump Status", "FAIL", True),
        ("Laser Status", "Fault", True),
        ("Pump 2 Fail", "1", True),
        ("Hardware Fault", "true(1)", True),
        ("Pump Status", "ON", False),
        ("Alarm Reporting", "ON", False),
        ("Alarm Profile", "default", False),
        ("LOS", "false(2)", False),
        *[("Alarms", cell, False) for cell in ("Not Active", "no active alarms", "noAlarm(1)", "Healthy")],
    ],
)
def test_alarms_are_read_in_a_management_systems_words(read, header, cell, is_raised):
    telemetry = read(f"time,pd1_dbm,pd4_dbm,{header}", f"0,-15,5,{cell}", f"60,-15,5,{cell}")
    alarms = [telemetry[name] for name in telemetry.names if name.endswith("_alarm")]
    assert np.any(alarms) == is_raised


def test_the_maximum_of_a_feature_is_no_misspelling(read):
    assert read("time,pd1_dbm,pd4_dbm,pump1_current_max", "0,-15,5,300").names == ("pd1_dbm", "pd4_dbm")


@pytest.mark.parametrize("filler", ["0", "0.00", "-1"])
def test_a_poll_that_is_filled_with_one_number_holds_no_reading(read, filler):
    rows = ["0,-15,5,35", f"60,{filler},{filler},{filler}", "120,-15,0,35", "180,0,15,0"]
    telemetry = read("time,pd1_dbm,pd4_dbm,case_temperature_c", *rows)
    assert telemetry.values.tolist() == [[-15, 5, 35], [-15, 0, 35], [0, 15, 0]]


def test_one_time_in_an_ambiguous_zone_does_not_refuse_the_table(read):
    rows = fleet()
    rows[10] = rows[10].replace(",", " IST,", 1)
    assert names(read(HEADER, *rows)) == ["A", "B", "C"]


def test_a_measurement_that_recurs_regularly_is_no_name(read):
    rows = [f"{60 * poll},-15,5,{5 if poll % 5 else -60}" for poll in range(40)]
    assert read("time,pd1_dbm,pd4_dbm,Output Power Min", *rows).unit == ""


@pytest.mark.parametrize("polls", [1, 12])
def test_an_amplifier_with_only_its_last_poll_of_days_ago_is_silent(read, polls):
    record = read(HEADER, "2026-03-09 17:00:00,D,-15,3", *fleet(polls=polls))
    assert [unit.unit for unit in record.units if unit.silent_until_s] == ["D"]


def test_one_poll_in_another_time_zone_is_not_stale(read):
    record = read(HEADER, "2026-03-14 00:00:00,D,-15,3", *fleet(polls=1))
    assert not any(unit.silent_until_s for unit in record.units)
