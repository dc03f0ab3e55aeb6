"""Speed and memory, as ratios to a peer or a floor measured in the same run. Run `make bench`."""
