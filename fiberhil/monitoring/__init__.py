"""Watch live instruments, keep baselines and alarms on disk, and tell other systems. Start at `monitor.py`."""
