"""What the network gives, by number. Every output is a logit."""

# The outputs for each cell.
EDGE = 0  # an event begins here
END = 1  # the light ends here
FIBER = 2  # the cell shows plain backscatter
REFLECTS = 3  # this and the next three say what kind of event begins here
GHOST = 4
SPLITTER = 5
BRANCH_END = 6
OUTPUTS = 7

# The outputs for a whole trace. They compete with every cell's `END`, in one softmax.
END_UNSEEN = 0
NO_FIBER = 1
WHOLE_OUTPUTS = 2

EDGE_SIGMA_CELLS = 1.0  # an edge is drawn as a Gaussian bell of this width
