"""The benchmark suites: fixed training and test sets, on which any model can be scored."""

# The file that marks a folder as a suite. It is named here, so that looking for it does not load the simulator.
MANIFEST = "suite.json"
