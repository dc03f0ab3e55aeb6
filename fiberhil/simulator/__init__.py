"""Physical models of amplifiers and of fiber links."""
