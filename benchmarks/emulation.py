"""How far telemetry emulated through registers lies from that of a physically degraded unit, without noise."""

import itertools

import numpy as np

from fiberhil.core.faults import COMPONENTS
from fiberhil.core.telemetry import FEATURES
from fiberhil.instruments.register_map import VIRTUAL_MAP, RegisterMap
from fiberhil.instruments.virtual.telecom import TelecomEdfa
from fiberhil.instruments.virtual.world import SOURCE_DBM, World
from fiberhil.simulator.edfa.scenario import AmplifierScenario


def gaps(fault, cases):
    """Return each feature's largest gap, and the true output's [dB], over (gain, input, severity) cases."""
    layout, world = RegisterMap.read(VIRTUAL_MAP), World(AmplifierScenario(unit=7), [], 0, 1)
    module = TelecomEdfa(world)
    originals = {
        name: int(module.dump(str(word.address), "1").split()[1], 16)
        for name, word in layout.registers.items()
    }

    def state(faults, words, input_dbm):
        world.faults, world.attenuation_db = faults, SOURCE_DBM - input_dbm
        for name, word in words.items():
            module.poke(str(layout.registers[name].address), str(word))
        response = world.settled()
        return np.append(world.amplifier.read(response)[0], 10 * np.log10(response.truth["power_mw"][0, 3]))

    differences = []
    for gain_db, input_dbm, severity_db in cases:
        world.settings["gain_db"] = gain_db
        lost_db = layout.faults[fault].attenuator_db * severity_db
        emulated = state({}, layout.words(originals, {fault: severity_db}), input_dbm - lost_db)
        differences.append(np.abs(emulated - state({fault: severity_db}, originals, input_dbm)))
    largest = np.max(differences, axis=0)
    return largest[:-1], largest[-1]


def main():
    cases = list(itertools.product(range(19, 36, 2), range(-33, 2, 2), [1.0]))
    for fault in COMPONENTS:
        features, output_db = gaps(fault, cases)
        seen = [
            f"{feature.name} {gap:.3g}"
            for feature, gap in zip(FEATURES, features, strict=True)
            if gap > feature.resolution
        ]
        print(f"  {fault:<9} true output {output_db:.2f} dB; over one count: {', '.join(seen) or 'none'}")
