"""What the network gives, by number."""

# The outputs for each cell, as logits.
EDGE, END, FIBER, REFLECTS, GHOST, SPLITTER, BRANCH_END = range(OUTPUTS := 7)
# The outputs for a whole trace, which compete with every cell's `END`.
END_UNSEEN, NO_FIBER = range(2)

EDGE_SIGMA_CELLS = 1.0  # an edge is drawn as a bell of this width
