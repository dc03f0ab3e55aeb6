"""`trace-net`, which finds the events of a whole OTDR trace. docs/models.md describes it."""
