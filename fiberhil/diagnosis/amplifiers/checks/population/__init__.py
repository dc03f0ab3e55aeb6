"""`edfa-residual`: which part has worn, from how a unit departs from its baseline and from simulated units like it.

| Module | Job |
|---|---|
| `check` | Decides which of the named faults count |
| `windows` | Follows a log window by window |
| `points` | Reduces a window to its operating points |
| `assessing` | Assesses one window, into an `assessment` |
| `hypotheses` | Says what a healthy unit would read at those points |
| `weighing`, `posterior` | Give the odds of each fault, and name the likeliest |
| `family`, `designs`, `loads`, `coolers`, `grid`, `solving`, `cache` | The simulated units, and what they read |

The simulator takes long to load, so only `assessing` and what it imports may import it.
"""
