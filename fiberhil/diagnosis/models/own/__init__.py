"""Our own models of windows and of telemetry, which also say when a sample is of no class that they know."""
