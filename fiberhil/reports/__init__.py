"""Print, plot and save results. Nothing here measures or judges: it only formats what it is given.

Start at `results/base.py`.
"""
