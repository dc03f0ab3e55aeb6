"""The records, fault names, units and errors that every other folder shares."""
