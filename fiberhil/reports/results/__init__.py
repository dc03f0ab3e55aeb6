"""What the public functions return: values that can print, tabulate, draw and save themselves."""
