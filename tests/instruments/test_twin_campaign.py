"""From a bench to a twin."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from fiberhil.core.spectrum import Spectrum
from fiberhil.diagnosis.twins.amplifier import spectra
from fiberhil.diagnosis.twins.amplifier.recorded_channels import recorded_channels
from fiberhil.instruments.campaigns.twin import TwinStation
from fiberhil.simulator.edfa import Operation
from tests.instruments.helpers import at_point, state

SMALL = 'campaign = "twin"\ngain_db = [22, 30]\ninput_dbm = [-25, -14]\ntilt_db = -1\nwindow = 2\n'


def test_gain_and_noise_figure_follow_from_two_spectra_by_the_closed_form():
    """A line of 1 µW on source noise, amplified 100 times with 300 ASE photons a mode: 10 log10(301 / 100) = 4.786 dB."""
    wavelength_nm = np.linspace(1548, 1552, 401)
    line = np.exp(-np.pi * ((wavelength_nm - 1550) / 0.1) ** 2)
    hertz = 299_792_458e9 * 0.1 / 1550**2
    before_mw = 1e-3 * line + 2e-7
    after_mw = 100 * before_mw + 300 * 1e3 * 6.62607e-34 * 299_792_458e9 / 1550 * hertz
    before = Spectrum(wavelength_nm, 10 * np.log10(before_mw), 0.1)
    after = Spectrum(wavelength_nm, 10 * np.log10(after_mw), 0.1)
    center_nm = spectra.channel_wavelengths_nm(before)
    assert center_nm == pytest.approx([1550], abs=1e-3)
    assert np.ravel(spectra.channels(before, after, center_nm)) == pytest.approx([-30, -10, 4.786], abs=0.005)


def check_against_the_truth(world):
    records = recorded_channels(library.read("a.h5"))
    assert records.frequency_thz == pytest.approx(world.amplifier.channels.frequencies_thz(), abs=0.002)
    for row, (input_dbm, gain_db) in enumerate([(-25, 22), (-25, 30), (-14, 22), (-14, 30)]):
        true = world.amplifier.steady_state(Operation(gain_db=gain_db, tilt_db=-1, input_dbm=input_dbm))
        assert records.output_dbm[row] - records.input_dbm[row] == pytest.approx(
            true.channel_gain_db, abs=0.04
        )
        errors_db = np.abs(records.noise_figure_db[row] - true.channel_noise_figure_db)
        # Beside the outermost channels the ASE falls off, so no interpolation finds it as well.
        assert errors_db[1:-1].max() < 0.08, errors_db
        assert errors_db.max() < 0.2, errors_db


def test_a_switched_analyzer_measures_the_units_truth_and_is_put_back(run, serve):
    bench = serve()
    analyzer = bench.wires["spectrum_analyzer"].device
    analyzer.medium = 0  # air, in which every channel would read 52 GHz off
    before = state(bench.world), analyzer.start_m, analyzer.resolution_m, analyzer.data_format
    assert run(SMALL).status == 0
    assert analyzer.medium == 0
    assert before == (state(bench.world), analyzer.start_m, analyzer.resolution_m, analyzer.data_format)
    assert not bench.world.pumps_enabled
    check_against_the_truth(bench.world)


def test_the_input_can_be_taken_once_by_hand(fiberhil, run, serve):
    bench = serve()
    Path("c.toml").write_text(SMALL)
    take = "bench spectrum c.toml --bench bench.toml -o in.csv"
    assert "plug the amplifier's input cord" in fiberhil(take).err
    bench.inject(analyzer_at="input")
    assert fiberhil(take).status == 0
    assert "at the output, not" in run(SMALL + 'input_spectrum = "in.csv"').err
    bench.inject(analyzer_at="output")
    assert "another start_nm" in run(SMALL + 'input_spectrum = "in.csv"\nstart_nm = 1526').err
    assert run(SMALL + 'input_spectrum = "in.csv"').status == 0
    check_against_the_truth(bench.world)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"limits": {"max_analyzer_dbm": 10}}, "over max_analyzer_dbm = 10"),
        ({"light": {"analyzer_input_port": 1, "analyzer_output_port": 2}}, "check the wiring"),
    ],
)
def test_too_much_light_or_crossed_ports_give_no_recording(run, serve, tables, message):
    serve(**tables)
    assert message in run(SMALL, "--log log.jsonl").err
    assert '"sent": "DIS OFF' not in Path("log.jsonl").read_text()
    assert not Path("a.h5").exists()


def test_a_run_is_inspected_while_it_goes_and_is_not_disturbed(fiberhil, run, serve, monkeypatch):
    serve()
    seen = []

    def look():
        shutil.copytree("a.h5.partial", "b.h5.partial")
        with Path("b.h5.partial/journal.jsonl").open("ab") as file:
            file.write(b"0000 a line that is still being wri")
        before = Path("b.h5.partial/journal.jsonl").read_bytes()
        seen.extend(library.inspect(name).to_dict() for name in ("a.h5", "b.h5.partial"))
        library.write(library.inspect("a.h5"), "night.png")
        assert Path("b.h5.partial/journal.jsonl").read_bytes() == before

    at_point(monkeypatch, 3, look, TwinStation)
    assert run(SMALL).status == 0
    assert len(seen) == 2
    for summary in seen:
        assert not summary["complete"]
        assert summary["done"] == 2
        assert summary["planned"] == 4
        assert summary["so_far"]["polls"] == 4
    assert "unfinished, with 2 of 4 points" in fiberhil("inspect b.h5").out
    assert Path("night.png").exists()


def test_a_poll_takes_few_exchanges_and_the_estimate_follows_the_baud_rate(run, serve):
    sweep = 'campaign = "sweep"\ngain_db = 24\ninput_dbm = -15\nfaults = ["normal"]\npoll_s = 0\n'
    sweep += "reference_every = 0\nreference_polls = 0\n"
    serve()
    sent = []
    for polls in (1, 2, 12):  # the first run finds the pumps on
        assert run(sweep + f"window = {polls}", f"--force --log {polls}.jsonl").status == 0
        sent.append(Path(f"{polls}.jsonl").read_text().count('"sent"'))
    # Each of ten more polls reads the registers, three temperature alarms, and the meter's settings and power.
    assert sent[2] - sent[1] == 10 * 6
    estimates_s = []
    for baud_rate in (1200, 9600):
        serve(edfa={"baud_rate": baud_rate})
        Path("c.toml").write_text(sweep + "window = 1000")
        with library.open_bench("bench.toml") as bench:
            estimates_s.append(bench.dry_run("c.toml").real_s)
    assert estimates_s[0] == pytest.approx(8 * estimates_s[1])
    assert 1000 * 34 * 5 * 10 / 9600 < estimates_s[1] < 400  # each word is five characters of ten bits
