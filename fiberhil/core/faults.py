"""Every fault, and all that sets it apart. The order is the papers' label order, so add a fault at the end."""

import math
from typing import NamedTuple

NO_REFLECTION = -math.inf
# The parts of an amplifier that can wear. A dB of wear is a higher threshold, a lower slope, a lower reading, more loss,
# or less heat moved for each ampere.
AMPLIFIER_PARTS = (
    "pump1_threshold", "pump2_threshold", "pump1_slope", "pump2_slope", "pd1", "pd2", "pd3", "pd4", "voa",
    "passive1", "passive2", "passive3", "passive4", "cooler1", "cooler2",
)  # fmt: skip


# A detector or an attenuator can drift either way, and so its fault may have a severity down to this.
_LOWEST_DRIFT_DB = -10.0


class AmplifierKind(NamedTuple):
    """A fault of an amplifier.

    Attributes
    ----------
    wears : for each of `AMPLIFIER_PARTS` that it wears, the dB of that part for each dB of severity.
    alike : a name that it shares with the faults that give the same readings.
    lowest_severity_db : under 0 for a part that can drift either way.
    is_default_class : whether datasets, campaigns and models have it unless they are told otherwise.
    """

    description: str
    wears: dict[str, float]
    alike: str = ""
    lowest_severity_db: float = 0.0
    is_default_class: bool = True


class FiberKind(NamedTuple):
    """A fault of a fiber. All the values in `FIBER_FAULTS` are assumed.

    Attributes
    ----------
    loss_db, reflectance_db : those of a scenario's fault that states none. With a loss of None, a bend's follows
        from its geometry, and any other fault loses what it reflects.
    loss_range_db, reflectance_range_db : the ranges from which recipes draw.
    reflective_share : the share of drawn faults that reflect at all.
    is_bend : whether its loss grows with wavelength.
    alike : a name that it shares with the faults that look the same at one wavelength.
    """

    description: str
    loss_db: float | None
    reflectance_db: float = NO_REFLECTION
    loss_range_db: tuple[float, float] = (0.0, 0.0)
    reflectance_range_db: tuple[float, float] = (-70.0, -55.0)
    reflective_share: float = 1.0
    is_bend: bool = False
    alike: str = ""


AMPLIFIER_FAULTS = {
    "normal": AmplifierKind("no fault", {}),
    # The threshold rises as the slope falls, so that any power takes more current by the severity.
    "pump1": AmplifierKind(
        "pump laser 1 needs more current for the same light", {"pump1_threshold": 1, "pump1_slope": 1}
    ),
    "pump2": AmplifierKind(
        "pump laser 2 needs more current for the same light", {"pump2_threshold": 1, "pump2_slope": 1}
    ),
    "pd1": AmplifierKind("the input detector reads low", {"pd1": 1}, lowest_severity_db=_LOWEST_DRIFT_DB),
    "pd2": AmplifierKind(
        "the detector after stage 1 reads low", {"pd2": 1}, lowest_severity_db=_LOWEST_DRIFT_DB
    ),
    "pd3": AmplifierKind(
        "the detector before stage 2 reads low", {"pd3": 1}, lowest_severity_db=_LOWEST_DRIFT_DB
    ),
    "pd4": AmplifierKind(
        "the output detector reads low", {"pd4": 1}, alike="output", lowest_severity_db=_LOWEST_DRIFT_DB
    ),
    "voa": AmplifierKind(
        "the variable attenuator loses more than its drive asks for",
        {"voa": 1},
        alike="mid-stage",
        lowest_severity_db=_LOWEST_DRIFT_DB,
    ),
    "passive1": AmplifierKind(
        "extra loss before the input detector, which reads as a weaker input", {"passive1": 1}
    ),
    "passive2": AmplifierKind("extra loss between coil 1 and its detector", {"passive2": 1}),
    "passive3": AmplifierKind(
        "extra loss in the flattening filter's group", {"passive3": 1}, alike="mid-stage"
    ),
    "passive4": AmplifierKind(
        "extra loss between coil 2 and the output detector", {"passive4": 1}, alike="output"
    ),
    "cooler1": AmplifierKind(
        "pump 1's cooler needs more current, and at last lets the chip heat up",
        {"cooler1": 1},
        is_default_class=False,
    ),
    "cooler2": AmplifierKind(
        "pump 2's cooler needs more current, and at last lets the chip heat up",
        {"cooler2": 1},
        is_default_class=False,
    ),
}

FIBER_FAULTS = {
    "normal": FiberKind("no fault", loss_db=0.0),
    "tap": FiberKind(
        "a clip-on coupler, which is a short bend",
        loss_db=0.3,
        loss_range_db=(0.05, 1.0),
        reflective_share=0,
        is_bend=True,
        alike="step",
    ),
    "bad-splice": FiberKind(
        "a fusion splice with too much loss",
        loss_db=0.8,
        loss_range_db=(0.3, 3.0),
        reflective_share=0.25,  # some hold a bubble
        alike="step",
    ),
    "bend": FiberKind(
        "a macrobend, which loses more at longer wavelengths",
        loss_db=None,
        loss_range_db=(0.1, 5.0),
        reflective_share=0,
        is_bend=True,
        alike="step",
    ),
    "dirty-connector": FiberKind(
        "a connector with high loss and reflectance",
        loss_db=1.5,
        reflectance_db=-30.0,
        loss_range_db=(0.5, 3.0),
        reflectance_range_db=(-40, -20),
    ),
    "cut": FiberKind(
        "a break: no light passes",
        loss_db=math.inf,
        reflectance_db=-45.0,
        reflectance_range_db=(-65, -14.7),
        reflective_share=0.7,
    ),
    "pc-connector": FiberKind(
        "a flat-polished connector, which reflects more than an angled one",
        loss_db=0.3,
        reflectance_db=-45.0,
        loss_range_db=(0.1, 0.5),
        reflectance_range_db=(-55, -40),
    ),
    "reflector": FiberKind(
        "a strong reflector in the line",
        loss_db=None,
        reflectance_db=-10.0,
        loss_range_db=(0.1, 0.5),
        reflectance_range_db=(-20, -0.5),
    ),
}

AMPLIFIER_CLASSES = tuple(name for name, kind in AMPLIFIER_FAULTS.items() if kind.is_default_class)
FIBER_CLASSES = tuple(FIBER_FAULTS)
# Every default class but `normal`.
COMPONENTS = AMPLIFIER_CLASSES[1:]
# Every fault that the simulator can give an amplifier: those, and then the others.
WEARING = (*COMPONENTS, *(name for name in AMPLIFIER_FAULTS if name not in AMPLIFIER_CLASSES))
PUMP_FAULTS = ("pump1", "pump2")
# What a fault does while it is watched.
COURSES = ("growing", "settled", "stepped")
# What a trace can show: the classes, then the parts of a healthy link, then an echo.
EVENT_KINDS = (*FIBER_CLASSES, "splice", "connector", "attenuator", "splitter", "branch-end", "end", "ghost")
_ALIKE = {name: kind.alike for name, kind in AMPLIFIER_FAULTS.items()}
_ALIKE |= {name: kind.alike for name, kind in FIBER_FAULTS.items()}


def look_alike_groups(classes: tuple[str, ...]) -> dict[str, list[int]]:
    """Return the classes' numbers by the name of their group, such as "pd4/passive4".

    Physics makes a group's members read the same, in an amplifier's telemetry or at one wavelength.
    """
    groups: dict[str, list[int]] = {}
    for label, name in enumerate(classes):
        members = [name]
        if _ALIKE.get(name):
            members = [other for other in _ALIKE if _ALIKE[other] == _ALIKE[name] and other in classes]
        groups.setdefault("/".join(members), []).append(label)
    return groups
