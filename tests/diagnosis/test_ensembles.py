"""Our own models of windows and telemetry. test_models.py also trains, saves and loads each."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

import fiberhil
from fiberhil.core.errors import InputError
from fiberhil.diagnosis.models.own import changes, fault_patterns, window_measurements
from fiberhil.diagnosis.models.samples import Samples

QUICKLY = {"networks": 1, "progress": False, "workers": 1}


def block_of(model, dataset, split="all"):
    return next(Samples([dataset], model.signature, split).blocks())


def test_the_fit_of_factors_is_students_density():
    rng = np.random.default_rng(0)
    variances = rng.uniform(0.5, 2, 7)
    factors = rng.normal(size=(7, 3))
    covariance = np.diag(variances) + factors @ factors.T
    values = 4 * factors[:, -1] + 0.3 * rng.normal(size=(5, 7))  # so the severity is positive
    fit = fault_patterns._fit_factors(*map(torch.tensor, (values, variances, factors)))

    distances = np.einsum("ni,ij,nj->n", values, np.linalg.inv(covariance), values)
    np.testing.assert_allclose(fit.chi_square, distances, rtol=1e-5)
    expected = stats.multivariate_t(shape=covariance, df=6).logpdf(values)
    np.testing.assert_allclose(np.diff(fit.log_likelihood), np.diff(expected), atol=1e-4)


def test_a_fault_in_reverse_fits_no_better_than_no_fault():
    rng = np.random.default_rng(1)
    factors = rng.normal(size=(7, 3))
    values = -10 * factors[:, -1]
    fit = fault_patterns._fit_factors(*map(torch.tensor, (values, np.ones(7), factors)))
    without_the_fault = np.eye(7) + factors[:, :2] @ factors[:, :2].T
    assert float(fit.chi_square) == pytest.approx(
        values @ np.linalg.solve(without_the_fault, values), rel=1e-5
    )


@pytest.mark.parametrize("first_after", [1, 17, 39])
def test_a_step_in_telemetry_is_measured_wherever_it_lies(first_after):
    series = np.where(np.arange(40) >= first_after, 2.5, 0)[None, :, None]
    course = series - series.mean()
    assert changes._step_weights(course)[0] @ series[0, :, 0] == pytest.approx(2.5)


@pytest.mark.parametrize("edge_sample", [3, 8, 14])
def test_a_loss_in_a_window_is_measured_wherever_it_lies(edge_sample):
    level_db = -0.7 * np.clip((np.arange(30) - edge_sample) / 10, 0, 1)
    height_db = window_measurements._best_ramp(level_db[None])[0, 0]
    assert height_db == pytest.approx(-0.7, abs=0.02)


def test_the_window_ensemble_learns_and_calls_a_rise_unknown(data, tmp_path):
    dataset = fiberhil.read(data / "windows.h5")
    fiberhil.train("window-ensemble", dataset, tmp_path / "model", batch_size=32, epochs=12, **QUICKLY)
    model = fiberhil.load_model(tmp_path / "model")
    assert fiberhil.evaluate(model, dataset).accuracy > 0.6  # chance is 0.125

    validation = block_of(model, dataset, "validation")
    assert np.mean(model.unfamiliarity(validation) > model.unknown_above) == pytest.approx(0.05, abs=0.01)
    # No known fault makes the trace rise by 3 dB and stay there.
    known = block_of(model, dataset, "test")
    healthy = known.rows(known.y == 0)
    rise_db = 3 * np.clip((np.arange(30) - 8) / 10, 0, 1)[:, None]
    level_db = healthy.x * healthy.span_db[:, None] + rise_db
    range_db = np.ptp(level_db, axis=1)
    assert model.is_unknown(level_db / range_db[:, None], span_db=range_db).mean() > 0.8


def test_the_telemetry_ensemble_calls_a_fault_that_it_never_met_unknown(tmp_path):
    classes = ["normal", "pump1", "pd2", "pump2"]
    recipe = {"recipe": "edfa-itst", "classes": classes, "window": 8, "severity_db": [1, 3], "count": 600}
    dataset = fiberhil.generate(recipe, tmp_path / "data.h5", workers=1, progress=False)
    model = fiberhil.train("telemetry-ensemble", dataset, classes=classes[:3], batch_size=32, **QUICKLY)
    assert fiberhil.evaluate(model, dataset).accuracy > 0.9

    every_class = model.signature.updated(classes=tuple(classes))
    test = next(Samples([dataset], every_class, "test").blocks())
    assert roc_auc_score(test.y == 3, model.unfamiliarity(test)) > 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": "plain"},
        {"features": ["pd4_dbm", "pump1_current_ma"]},
        {"classes": ["pump1", "pump2"]},
        {"paired_share": 0},
    ],
    ids=["no reference", "no input reading", "no healthy class", "no pairs"],
)
def test_the_telemetry_ensemble_takes_less_than_it_would_like(data, options):
    dataset = fiberhil.read(data / "edfa.h5")
    model = fiberhil.train("telemetry-ensemble", dataset, epochs=1, **options, **QUICKLY)
    block = block_of(model, dataset)
    without_reference = block.hiding(np.ones(len(block.y), bool))
    for given in (block, without_reference):
        np.testing.assert_allclose(model.probabilities(given).sum(axis=1), 1)
        assert np.isfinite(model.unfamiliarity(given)).all()


def test_a_model_without_a_threshold_does_not_call_every_sample_known(data):
    model = fiberhil.train("boosting", data / "other.h5", rounds=2, inputs="plain", progress=False)
    with pytest.raises(InputError, match="cannot say that a sample is unknown"):
        model.is_unknown(np.zeros((1, 30)))


def test_an_ensemble_is_not_trained_further(data):
    model = fiberhil.train("window-ensemble", data / "other.h5", epochs=1, **QUICKLY)
    with pytest.raises(InputError, match="cannot be trained further"):
        fiberhil.train("window-ensemble", data / "other.h5", start=model, **QUICKLY)
