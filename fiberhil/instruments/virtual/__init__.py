"""Virtual instruments: real servers that speak each wire protocol, backed by one optical model.

Where a protocol's description is silent, the choice made here is marked "our choice". No driver depends on one.
"""
