"""How fast a pump's current grows, and when it will reach its limit. docs/how-to/pump-wear.md has the method.

`history` takes a pump's current and its conditions from a log. `trend` tells its growth from load, temperature and
noise. `law` carries that growth on to the limit, and `forecast` puts the three together. Nothing is simulated.
"""
