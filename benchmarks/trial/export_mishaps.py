"""How management systems, and the people who run them, spoil an export of amplifiers.

A mishap of the file leaves every amplifier's data whole. A mishap of a unit returns a sound unit's truth after it.
None of them takes away the newest poll of a faulty unit and leaves the others, since nothing could then show its fault.
"""

from benchmarks.trial.tally import ABSENT, SOUND, SPOILED

_POWERS = ("pd1_dbm", "pd4_dbm")
_DARK_DBM = -45
_TEXT_COLUMNS = ("time", "unit", "mode", "enabled", "Remarks")

# Mishaps of the file


def shuffled_rows(export, rng):
    rng.shuffle(export.rows)


def newest_first(export, rng):
    export.rows.reverse()


def repeated_rows(export, rng):
    for place in rng.integers(len(export.rows), size=3):
        export.rows.insert(place, export.rows[place])


def two_exports_pasted_together(export, rng):
    """They overlap, and the second has its header."""
    middle = len(export.rows) // 2
    header = export.separator.join(export.header()) + "\r\n"
    export.rows = [*export.rows[: middle + 7], header, *export.rows[middle:]]


def other_equipment(export, rng):
    for row in [row for row in export.rows if isinstance(row, dict)][::9]:
        export.rows.append({"time": row["time"], "unit": "TRANSPONDER-1"})


def empty_rows(export, rng):
    for place in rng.integers(len(export.rows), size=3):
        export.rows.insert(place, "\r\n")


def a_title(export, rng):
    export.title = "Performance history\r\n\r\n"


def a_footer(export, rng):
    export.rows.append(f"Total: {len(export.rows)} records\r\n")


def a_torn_last_line(export, rng):
    export.rows.append("18000")


def decimal_commas(export, rng):
    export.separator = ";"


def utf_16(export, rng):
    export.encoding = "utf-16"


def a_column_of_remarks(export, rng):
    export.columns.append("Remarks")
    for row in export.rows[::11]:
        if isinstance(row, dict):
            row["Remarks"] = "checked, no action"


def coarse_powers(export, rng):
    for row in export.rows:
        for name in _POWERS:
            if isinstance(row, dict) and isinstance(row.get(name), float):
                row[name] = round(row[name], 1)


def whole_milliamps(export, rng):
    for row in export.rows:
        for name in ("pump1_current_ma", "pump2_current_ma"):
            if isinstance(row, dict) and isinstance(row.get(name), float):
                row[name] = float(round(row[name]))


def settings_only_when_they_change(export, rng):
    latest = {}
    for row in export.rows:
        setting = row.get("gain_set_db")
        if latest.get(row["unit"]) == setting:
            row["gain_set_db"] = ""
        latest[row["unit"]] = setting


def an_outage_of_the_logger(export, rng):
    times_s = sorted({row["time"] for row in export.rows} - {""})
    first_s = times_s[len(times_s) // 8]
    last_s = times_s[len(times_s) // 4]
    export.remove([row for row in export.rows if first_s < (row["time"] or 0) < last_s])


def no_light_as_words(export, rng):
    word = str(rng.choice(["LOS", "-inf", "-99.99"]))
    for row in export.rows:
        for name in _POWERS:
            if isinstance(row, dict) and isinstance(row.get(name), float) and row[name] < _DARK_DBM:
                row[name] = word


def no_gain_in_the_dark(export, rng):
    for row in export.rows:
        if isinstance(row, dict) and isinstance(row.get("pd4_dbm"), float) and row["pd4_dbm"] < _DARK_DBM:
            row["gain_db"] = ""


# In the order in which they can follow each other.
OF_THE_FILE = [
    decimal_commas,
    utf_16,
    a_title,
    a_column_of_remarks,
    coarse_powers,
    whole_milliamps,
    settings_only_when_they_change,
    an_outage_of_the_logger,
    no_gain_in_the_dark,
    no_light_as_words,
    other_equipment,
    shuffled_rows,
    newest_first,
    repeated_rows,
    two_exports_pasted_together,
    empty_rows,
    a_footer,
    a_torn_last_line,
]

# Mishaps of one unit


def _readings(export):
    return [name for name in export.columns if name not in _TEXT_COLUMNS]


def _some_earlier_rows(export, unit, count, rng):
    rows = export.rows_of(unit)[:-1]
    return [rows[place] for place in rng.integers(len(rows), size=count)]


def polled_late(export, reference, unit, rng):
    for row in export.rows_of(unit):
        row["time"] += int(rng.integers(1, 20))
    return SOUND


def blank_cells(export, reference, unit, rng):
    blank = str(rng.choice(["", "N/A", "--", "null"]))
    for row in _some_earlier_rows(export, unit, 4, rng):
        row[str(rng.choice(_readings(export)))] = blank
    return SPOILED


def a_sentinel(export, reference, unit, rng):
    (row,) = _some_earlier_rows(export, unit, 1, rng)
    row[str(rng.choice(_readings(export)))] = float(rng.choice([65535, -9999, 327.67, 999.9]))
    return SPOILED


def a_word_for_a_number(export, reference, unit, rng):
    (row,) = _some_earlier_rows(export, unit, 1, rng)
    row[str(rng.choice(_readings(export)))] = str(rng.choice(["ERR", "timeout", "#VALUE!"]))
    return SPOILED


def a_wild_poll(export, reference, unit, rng):
    (row,) = _some_earlier_rows(export, unit, 1, rng)
    row[str(rng.choice(_POWERS))] = float(rng.choice([-40, 0, 12]))
    return SPOILED


def a_gap(export, reference, unit, rng):
    rows = export.rows_of(unit)
    export.remove(rows[len(rows) // 2 : len(rows) // 2 + 6])
    return SPOILED


def a_row_from_another_year(export, reference, unit, rng):
    row = export.rows_of(unit)[1]
    export.rows.append(row | {"time": row["time"] + int(rng.choice([-20, 40])) * 365 * 86_400})
    return SPOILED


def a_row_without_its_time(export, reference, unit, rng):
    (row,) = _some_earlier_rows(export, unit, 1, rng)
    export.rows.insert(export.rows.index(row), row | {"time": ""})
    return SPOILED


def a_clock_in_another_zone(export, reference, unit, rng):
    offset_s = 3600 * int(rng.choice([-5, -1, 1, 2, 8]))
    for row in export.rows_of(unit):
        row["time"] += offset_s
    return SPOILED


def a_clock_that_jumps(export, reference, unit, rng):
    rows = export.rows_of(unit)
    for row in rows[len(rows) // 2 :]:
        row["time"] += 3 * 3600
    return SPOILED


def polled_less_often(export, reference, unit, rng):
    export.remove(export.rows_of(unit)[-2::-7])
    return SPOILED


def fewer_readings(export, reference, unit, rng):
    """It is of another make. No fault that is drawn needs these."""
    for row in export.rows_of(unit):
        row |= dict.fromkeys(["gain_db", "pd2_dbm", "pd3_dbm", "voa_drive_v", "coil_temperature_c"], "")
    return SOUND


def two_answers_to_one_poll(export, reference, unit, rng):
    (row,) = _some_earlier_rows(export, unit, 1, rng)
    export.rows.append(row | {"pd1_dbm": round(row["pd1_dbm"] + 0.01, 2)})
    return SPOILED


def powers_in_milliwatts(export, reference, unit, rng):
    for row in export.rows_of(unit):
        for name in _POWERS:
            row[name] = round(10 ** (row[name] / 10), 5)
    return SPOILED


def stopped_reporting(export, reference, unit, rng):
    rows = export.rows_of(unit)
    export.remove(rows[len(rows) // 2 :])
    return ABSENT


def output_stopped_reporting(export, reference, unit, rng):
    rows = export.rows_of(unit)
    for row in rows[len(rows) // 4 :]:
        row["pd4_dbm"] = ""
    return ABSENT


def frozen_readings(export, reference, unit, rng):
    """The system repeats the last answer that it had. A short log cannot show that, nor can a coarse one."""
    rows = export.rows_of(unit)
    if len(rows) < 60:
        return SOUND
    first = len(rows) // 3
    for row in rows[first:]:
        row |= rows[first] | {"time": row["time"]}
    return ABSENT


def nothing_but_errors(export, reference, unit, rng):
    for row in export.rows_of(unit):
        row |= dict.fromkeys([*_readings(export), "enabled", "mode"], "ERR")
    return ABSENT


OF_A_UNIT = [
    polled_late,
    blank_cells,
    a_sentinel,
    a_word_for_a_number,
    a_wild_poll,
    a_gap,
    a_row_from_another_year,
    a_row_without_its_time,
    a_clock_in_another_zone,
    a_clock_that_jumps,
    polled_less_often,
    fewer_readings,
    two_answers_to_one_poll,
    powers_in_milliwatts,
    stopped_reporting,
    output_stopped_reporting,
    frozen_readings,
    nothing_but_errors,
]

# Mishaps of one unit that need a reference


def gone_from_the_export(export, reference, unit, rng):
    export.remove(export.rows_of(unit))
    return ABSENT


def a_wild_poll_in_the_reference(export, reference, unit, rng):
    (row,) = _some_earlier_rows(reference, unit, 1, rng)
    name = str(rng.choice([*_POWERS, "pump1_current_ma"]))
    row[name] = 900.0 if name == "pump1_current_ma" else float(rng.choice([-40, -30, 19]))
    return SOUND


def blank_cells_in_the_reference(export, reference, unit, rng):
    blank_cells(reference, None, unit, rng)
    return SOUND


def an_outage_in_the_reference(export, reference, unit, rng):
    for row in reference.rows_of(unit)[3:6]:
        row |= dict.fromkeys(_POWERS, -60.0)
    return SOUND


def another_letter_case_in_the_reference(export, reference, unit, rng):
    for row in reference.rows_of(unit):
        row["unit"] = unit.lower()
    return SOUND


def a_short_reference(export, reference, unit, rng):
    reference.remove(reference.rows_of(unit)[rng.integers(1, 4) :])
    return SOUND


def new_since_the_reference(export, reference, unit, rng):
    reference.remove(reference.rows_of(unit))
    return SOUND


def dark_throughout_the_reference(export, reference, unit, rng):
    for row in reference.rows_of(unit):
        row |= dict.fromkeys(_POWERS, -60.0)
    return SOUND


WITH_A_REFERENCE = [
    gone_from_the_export,
    a_wild_poll_in_the_reference,
    blank_cells_in_the_reference,
    an_outage_in_the_reference,
    another_letter_case_in_the_reference,
    a_short_reference,
    new_since_the_reference,
    dark_throughout_the_reference,
]
LOSING_THE_REFERENCE = [new_since_the_reference, dark_throughout_the_reference]


def draw_for_units(units, has_reference, rng):
    """Return a mishap for up to two of the units."""
    choices = OF_A_UNIT + WITH_A_REFERENCE * has_reference
    unlucky = rng.choice(units, rng.choice(3, p=[0.25, 0.5, 0.25]), replace=False)
    return {str(unit): choices[rng.integers(len(choices))] for unit in unlucky}


def draw_for_the_file(of_units, rng):
    """Return up to three mishaps of the file."""
    places = rng.choice(len(OF_THE_FILE), rng.integers(4), replace=False)
    mishaps = [OF_THE_FILE[place] for place in sorted(places)]
    if frozen_readings in of_units.values() and coarse_powers in mishaps:
        mishaps.remove(coarse_powers)
    return mishaps
