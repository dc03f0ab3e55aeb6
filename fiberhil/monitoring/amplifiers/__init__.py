"""Watch amplifiers, alone or in lines. They are only read. Start at `line.py`."""
