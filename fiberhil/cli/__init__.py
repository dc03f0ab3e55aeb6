"""One module a command. Each parses, calls and prints, and imports its libraries only when run."""
