"""The processor time of a campaign and its virtual bench, against the release's."""

import os
import tempfile

from benchmarks.measure import report
from benchmarks.release import ROOT, run, unpack


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = unpack(name)
        os.environ["FIBERHIL_STATE_DIR"] = name
        (campaign := folder / "campaign.toml").write_text(
            (folder / "fiberhil/examples/campaign.toml").read_text()
        )
        words = "bench", "run", campaign, "-o", folder / "a.h5", "--force"
        old_s, new_s = (min(run(source, *words) for _ in range(3)) for source in (folder, ROOT))
    times = f"{new_s:.1f} s against {old_s:.1f} s"
    report(
        "the example campaign: processor time over the release's",
        f"{new_s / old_s:.2f}",
        "at most 0.33",
        times,
    )
