"""Build a dataset from a user's own traces or telemetry, and a table of labels."""
