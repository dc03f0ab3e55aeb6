"""`edfa-residual`: diagnose an amplifier by how it departs from its own healthy readings."""
