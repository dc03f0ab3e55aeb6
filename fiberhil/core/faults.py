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
