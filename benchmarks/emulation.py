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
    """Return the largest gap of each feature, and that of the true output [dB].

    Each of `cases` is a gain [dB], an input [dBm] and a severity [dB].
    """
    register_map = RegisterMap.read(VIRTUAL_MAP)
    world = World(AmplifierScenario(unit=7), [], 0, 1)
    module = TelecomEdfa(world)
    originals = {}
    for name, register in register_map.registers.items():
        _address, hex_word = module.dump(str(register.address), "1").split()
        originals[name] = int(hex_word, 16)

    def settled_state(physical_faults, words, input_dbm):
        """Return every feature, followed by the true output."""
        world.faults = physical_faults
        world.attenuation_db = SOURCE_DBM - input_dbm
        for name, word in words.items():
            module.poke(str(register_map.registers[name].address), str(word))
        response = world.settled()
        features = world.amplifier.read(response)[0]
        true_output_mw = response.truth["power_mw"][0, 3]  # at the fourth detector's place
        return np.append(features, 10 * np.log10(true_output_mw))

    differences = []
    for gain_db, input_dbm, severity_db in cases:
        world.settings["gain_db"] = gain_db
        lost_db = register_map.faults[fault].attenuator_db * severity_db
        emulating_words = register_map.words(originals, {fault: severity_db})
        emulated = settled_state({}, emulating_words, input_dbm - lost_db)
        physical = settled_state({fault: severity_db}, originals, input_dbm)
        differences.append(np.abs(emulated - physical))
    largest = np.max(differences, axis=0)
    return largest[:-1], largest[-1]


def main():
    cases = list(itertools.product(range(19, 36, 2), range(-33, 2, 2), [1.0]))
    for fault in COMPONENTS:
        features, output_db = gaps(fault, cases)
        visible = [
            f"{feature.name} {gap:.3g}"
            for feature, gap in zip(FEATURES, features, strict=True)
            if gap > feature.resolution
        ]
        print(f"  {fault:<9} true output {output_db:.2f} dB; over one count: {', '.join(visible) or 'none'}")
