"""The checks of an amplifier. Each adds findings. None decides a verdict, or takes the place of another."""
