"""OTDR traces of links and PONs. docs/physics/otdr.md has the physics."""

from fiberhil.simulator.otdr.faults import FiberFault
from fiberhil.simulator.otdr.profiles import PROFILES
from fiberhil.simulator.otdr.receiver import Receiver
from fiberhil.simulator.otdr.scenario import LinkScenario
from fiberhil.simulator.otdr.shot import Shot

__all__ = ["PROFILES", "FiberFault", "LinkScenario", "Receiver", "Shot"]
