"""What `benchmarks.commands` times, in the order of its table."""

from benchmarks.command_cases import diagnosis, files, hardware, learning, simulation

WORKS = [*files.WORKS, *simulation.WORKS, *learning.WORKS, *diagnosis.WORKS, *hardware.WORKS]
