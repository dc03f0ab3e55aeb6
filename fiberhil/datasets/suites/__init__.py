"""The benchmark suites: fixed training and test sets, on which any model can be scored."""
