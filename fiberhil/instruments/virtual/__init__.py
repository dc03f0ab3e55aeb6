"""Virtual instruments: real servers that speak each instrument's protocol, backed by the simulator.

Where a protocol's description is silent, the behavior chosen here is marked "our choice". No driver depends on such
a choice.
"""
