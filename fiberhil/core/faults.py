"""The fault names, in the label order of the papers."""

AMPLIFIER_FAULTS = {
    "normal": "no fault",
    "pump1": "pump laser 1 needs more current for the same light",
    "pump2": "pump laser 2 needs more current for the same light",
    "pd1": "the input detector reads low",
    "pd2": "the detector after stage 1 reads low",
    "pd3": "the detector before stage 2 reads low",
    "pd4": "the output detector reads low",
    "voa": "the variable attenuator loses more than its drive asks for",
    "passive1": "extra loss before the input detector",
    "passive2": "extra loss between coil 1 and its detector",
    "passive3": "extra loss in the flattening filter's group",
    "passive4": "extra loss between coil 2 and the output detector",
}
AMPLIFIER_CLASSES = tuple(AMPLIFIER_FAULTS)
# What can degrade: every class but `normal`.
COMPONENTS = AMPLIFIER_CLASSES[1:]

FIBER_FAULTS = {
    "normal": "no fault",
    "tap": "a clip-on coupler, which is a short bend",
    "bad-splice": "a fusion splice with too much loss",
    "bend": "a macrobend, which loses more at longer wavelengths",
    "dirty-connector": "a connector with high loss and reflectance",
    "cut": "a break: no light passes",
    "pc-connector": "a flat-polished connector, which reflects more than an angled one",
    "reflector": "a strong reflector in the line",
}
FIBER_CLASSES = tuple(FIBER_FAULTS)
# What a trace can show: the classes, then the parts of a healthy link, then an echo.
EVENT_KINDS = (*FIBER_CLASSES, "splice", "connector", "attenuator", "splitter", "branch-end", "end", "ghost")

# Classes that physics makes identical, or nearly, in one window of telemetry or at one wavelength.
LOOK_ALIKES = (
    ("pd1", "passive1"),
    ("pd3", "voa", "passive3"),
    ("pd4", "passive4"),
    ("tap", "bad-splice", "bend"),
)


def look_alike_groups(classes: tuple[str, ...]) -> dict[str, list[int]]:
    """Return the classes' numbers by the name of their group, such as "pd4/passive4"."""
    groups: dict[str, list[int]] = {}
    for label, name in enumerate(classes):
        alike = next((group for group in LOOK_ALIKES if name in group), (name,))
        groups.setdefault("/".join(member for member in alike if member in classes), []).append(label)
    return groups
