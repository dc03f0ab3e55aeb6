"""Run by the Python that has GNPy: load an exported amplifier, and print its gain and noise figure for each channel."""

import json
import sys
from pathlib import Path

import gnpy
import numpy as np
from gnpy.core.elements import Edfa
from gnpy.core.info import create_arbitrary_spectral_information
from gnpy.tools.json_io import load_equipments_and_configs

path, asked = Path(sys.argv[1]), json.loads(sys.argv[2])
library = Path(gnpy.__file__).parent / "example-data" / "eqpt_config.json"
equipment = load_equipments_and_configs(library, [path], [path.with_name(f"{path.stem}_config.json")])
answers = []
for gain_db in asked["gains_db"]:
    operational = {"gain_target": gain_db, "tilt_target": 0, "out_voa": 0}
    amplifier = Edfa(uid="twin", params=vars(equipment["Edfa"][path.stem]), operational=operational)
    frequency_hz = 1e12 * np.array(asked["frequency_thz"])
    each_w = 10 ** (asked["input_dbm"] / 10) / 1e3 / len(frequency_hz)
    amplifier(
        create_arbitrary_spectral_information(
            frequency_hz, each_w, 32e9, 40, tx_power=each_w, slot_width=50e9
        )
    )
    answers.append([amplifier.gprofile.tolist(), amplifier.nf.tolist()])
json.dump(answers, sys.stdout)
