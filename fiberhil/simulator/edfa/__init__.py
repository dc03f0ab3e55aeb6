"""An erbium coil, and a two-stage amplifier with its controller. docs/physics/amplifier.md has the physics."""

from fiberhil.simulator.edfa.amplifier import Amplifier, SteadyState
from fiberhil.simulator.edfa.coil import CoilResult, solve_coil
from fiberhil.simulator.edfa.design import AmplifierDesign, ChannelPlan
from fiberhil.simulator.edfa.fiber import ErbiumFiber
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.transient import TransientResult, simulate_transient
from fiberhil.simulator.edfa.transient_settings import Transient

__all__ = [
    "Amplifier",
    "AmplifierDesign",
    "ChannelPlan",
    "CoilResult",
    "ErbiumFiber",
    "Operation",
    "SteadyState",
    "Transient",
    "TransientResult",
    "simulate_transient",
    "solve_coil",
]
