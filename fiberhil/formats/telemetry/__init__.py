"""Amplifier telemetry as a table: a time, the amplifier's name, and a column for each reading.

Start at `reader.py`. A table is read in these steps:

1. `sections` splits it wherever a header with other columns begins.
2. `headers` and `layout` decide what each column holds.
3. `columns` gathers the rows into arrays. `readings` and `thousands` interpret single cells, and `times` the clock.
4. `unit_names` groups the rows by amplifier, and `name_hints` looks for names in columns that we do not know.
5. `section_reader` checks each amplifier's rows, with `plausibility`.
6. `polls` sorts those rows into polls, and `silence` finds the amplifiers that stopped reporting.
"""
