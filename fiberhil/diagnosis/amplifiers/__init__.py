"""The diagnosis of amplifiers from their telemetry.

`polls` gives an amplifier's state at each poll. The modules of `checks` flag polls, and `episodes` turns those flags
into findings. `judge` runs every check, `wear` forecasts the pumps' lives, and `risk` ranks the results.
"""
