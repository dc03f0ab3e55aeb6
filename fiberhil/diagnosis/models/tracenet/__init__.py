"""`trace-net`, which finds the events of a whole OTDR trace. docs/how-to/models.md describes it."""
