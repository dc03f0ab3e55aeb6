import http.client
import json
import shutil
import socket
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

import fiberhil
from tests.monitoring.helpers import wait_for

pytest.importorskip("prometheus_client", reason="the extra `prometheus` is not installed")

RULES = Path(fiberhil.__file__).parent / "examples" / "prometheus-rules.yml"
ODD_NAME = 'F"1\\ Köln'
needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="prometheus and promtool are not on the PATH; Debian and conda-forge both have them",
)


def get(address, path):
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


@pytest.fixture
def address(simulated):
    """The host and port of the metrics of a monitor with a cut fiber, a worn pump and a dead amplifier."""
    from fiberhil.monitoring.metrics import served

    rig = simulated(fibers=1, healthy_polls=1, F1={"name": ODD_NAME})
    rig.inject(ODD_NAME, "cut", position_m=3000)
    rig.inject("ILA1", "pump2", 2)
    rig.dead.add("preamp")
    rig.polls(4)
    with served(rig.monitor, "127.0.0.1", 0) as url:
        yield urlsplit(url).netloc


def test_readings_verdicts_alarms_and_a_heartbeat_are_served(address):
    from prometheus_client.parser import text_string_to_metric_families

    samples = [
        sample
        for family in text_string_to_metric_families(get(address, "/metrics"))
        for sample in family.samples
    ]

    def by_name(metric):
        return {sample.labels.get("name"): sample.value for sample in samples if sample.name == metric}

    verdicts = {
        sample.labels["name"]: sample.labels["verdict"]
        for sample in samples
        if sample.name == "fiberhil_verdict" and sample.value
    }
    assert verdicts == {
        ODD_NAME: "fail",
        "booster": "pass",
        "ILA1": "fail",
        "ILA2": "pass",
        "preamp": "missing",
    }
    inputs_dbm = by_name("fiberhil_amplifier_pd1_dbm")
    assert inputs_dbm == pytest.approx({"booster": -10, "ILA1": -10, "ILA2": -10}, abs=1)
    assert by_name("fiberhil_alarm").keys() == {ODD_NAME, "ILA1", "preamp"}
    assert by_name("fiberhil_alarm_position_meters") == {ODD_NAME: pytest.approx(3000, abs=30)}
    assert by_name("fiberhil_alarm_size_db") == {"ILA1": pytest.approx(2, abs=0.3)}
    assert [name for name, is_up in by_name("fiberhil_instrument_up").items() if not is_up] == ["preamp"]
    assert by_name("fiberhil_polls_total")["booster"] == 5
    assert by_name("fiberhil_heartbeat_timestamp_seconds")[None] > 1e9


def test_the_command_serves_on_loopback_and_names_a_port_that_is_taken(fiberhil, serve):
    serve()
    assert "served at http://127.0.0.1:" in fiberhil("monitor bench.toml --polls 1 --metrics-port 0").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = fiberhil(f"monitor bench.toml --polls 1 --metrics-port {taken.getsockname()[1]}")
    assert (outcome.status, "cannot serve metrics on port" in outcome.err) == (1, True)


@needs_prometheus
def test_promtool_accepts_the_metrics_and_the_example_rules(address):
    metrics = get(address, "/metrics")
    checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    subprocess.run(["promtool", "check", "rules", RULES], check=True, capture_output=True)


@needs_prometheus
def test_a_real_prometheus_scrapes_the_monitor_and_fires_the_example_rules(address, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        prometheus = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {
        "global": {"scrape_interval": "1s", "scrape_timeout": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "fiberhil", "static_configs": [{"targets": [address]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    command = [
        "prometheus",
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={prometheus}",
    ]

    def names_in(query):
        assert server.poll() is None
        with suppress(OSError, ValueError, KeyError):  # it is still starting
            answer = json.loads(get(prometheus, f"/api/v1/query?query={quote(query)}"))
            return {series["metric"]["name"] for series in answer["data"]["result"]}

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            firing = wait_for(lambda: names_in('ALERTS{alertname="OpticalFault",alertstate="firing"}'))
            assert firing == {ODD_NAME, "ILA1"}
            assert wait_for(lambda: names_in("fiberhil_amplifier_pd4_dbm > 14")) == {
                "booster",
                "ILA1",
                "ILA2",
            }
        finally:
            server.kill()
