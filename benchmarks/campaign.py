"""The processor time of a campaign and its virtual bench, against the release's."""

import os
import re
import tempfile

from benchmarks.measure import report
from benchmarks.release import ROOT, run, unpack

REPEATS = {"the example campaign": 1, "ten times that": 10}


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["FIBERHIL_STATE_DIR"] = unpack(name), name
        example = (folder / "fiberhil/examples/campaign.toml").read_text()
        words = "bench", "run", folder / "campaign.toml", "-o", folder / "a.h5", "--force"
        for what, repeats in REPEATS.items():
            words[2].write_text(re.sub(r"(?m)^repeats = 1", f"repeats = {repeats}", example))
            old_s, new_s = (min(run(source, *words) for _ in range(2)) for source in (folder, ROOT))
            times = f"{new_s:.1f} s against {old_s:.1f} s"
            report(
                f"{what}: processor time over the release's", f"{new_s / old_s:.2f}", "at most 0.33", times
            )
