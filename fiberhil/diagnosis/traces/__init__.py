"""The diagnosis of OTDR traces and whole cables. docs/reference/trace-rules.md gives the rules that it applies."""
