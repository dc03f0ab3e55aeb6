"""Serve the monitor's readings, verdicts, alarms and heartbeat to Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fiberhil.core.errors import FiberhilError
from fiberhil.core.telemetry import FEATURES
from fiberhil.core.version import __version__
from fiberhil.diagnosis.findings import VERDICTS
from fiberhil.monitoring.alarms import LINK_LOST
from fiberhil.monitoring.monitor import Monitor

_MEANINGS = {
    **{feature.name: feature.meaning for feature in FEATURES},
    "length_meters": "where its light ends",
    "loss_db": "its total loss",
}


class MonitorCollector(Collector):
    """Reads the monitor at each scrape, from the server's thread. It takes no lock, so it cannot hold up a poll."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        yield from self._of_the_monitor()
        yield from self._of_the_polls()
        yield from self._readings()
        yield from self._alarms()
        yield from self._of_the_webhook()

    def _of_the_monitor(self) -> Iterator[Metric]:
        monitor = self._monitor
        release = GaugeMetricFamily("fiberhil_build_info", "The release of fiberhil.", labels=["version"])
        release.add_metric([__version__], 1)
        yield release
        yield GaugeMetricFamily(
            "fiberhil_heartbeat_timestamp_seconds",
            "When the monitor's loop last ran.",
            monitor.heartbeat_unix_s,
        )
        yield GaugeMetricFamily(
            "fiberhil_state_saved", "0 while the state folder cannot be written.", int(monitor.board.is_saved)
        )

    def _of_the_polls(self) -> Iterator[Metric]:
        labels = ["name", "type"]
        verdicts = GaugeMetricFamily(
            "fiberhil_verdict", "1 for the verdict of an amplifier or a fiber.", labels=[*labels, "verdict"]
        )
        polls = CounterMetricFamily(
            "fiberhil_polls", "Polls since the start, answered or not.", labels=labels
        )
        answered = GaugeMetricFamily(
            "fiberhil_last_answer_timestamp_seconds", "When a poll was last answered.", labels=labels
        )
        intervals = GaugeMetricFamily(
            "fiberhil_interval_seconds", "From one poll to the next.", labels=labels
        )
        is_up = {}
        for thing in self._monitor.watched.values():
            values = [thing.name, thing.kind]
            present_verdict = thing.verdict
            for verdict in VERDICTS:
                verdicts.add_metric([*values, verdict], int(verdict == present_verdict))
            polls.add_metric(values, thing.polls)
            intervals.add_metric(values, thing.interval_s)
            if thing.answered_unix_s is not None:
                answered.add_metric(values, thing.answered_unix_s)
            for instrument in thing.instruments:
                alarms = self._monitor.board.of(instrument).values()
                is_up[instrument] = not any(alarm.kind == LINK_LOST for alarm in alarms)

        instruments = GaugeMetricFamily(
            "fiberhil_instrument_up", "0 while an instrument cannot be read.", labels=["name"]
        )
        for instrument, answers in is_up.items():
            instruments.add_metric([instrument], int(answers))
        yield from (verdicts, polls, answered, intervals, instruments)

    def _readings(self) -> Iterator[Metric]:
        """What does not answer has no readings, so that no stale value is taken for a present one."""
        families: dict[str, GaugeMetricFamily] = {}
        for thing in self._monitor.watched.values():
            for reading, value in thing.status.readings.items():
                name = f"fiberhil_{thing.kind}_{reading}"
                if name not in families:
                    meaning = f"Of each {thing.kind}: {_MEANINGS[reading]}."
                    families[name] = GaugeMetricFamily(name, meaning, labels=["name"])
                families[name].add_metric([thing.name], value)
        yield from families.values()

    def _alarms(self) -> Iterator[Metric]:
        labels = ["id", "name", "kind", "effect"]
        standing = GaugeMetricFamily("fiberhil_alarm", "1 for each standing alarm.", labels=labels)
        sizes = GaugeMetricFamily("fiberhil_alarm_size_db", "The added loss or the wear.", labels=labels)
        positions = GaugeMetricFamily("fiberhil_alarm_position_meters", "Where on its fiber.", labels=labels)
        alarms = self._monitor.board.standing()
        for alarm in alarms:
            values = [alarm.id, alarm.source, alarm.kind, alarm.effect]
            standing.add_metric(values, 1)
            if alarm.size_db is not None:
                sizes.add_metric(values, alarm.size_db)
            if "position_m" in alarm.place:
                positions.add_metric(values, alarm.place["position_m"])
        yield from (standing, sizes, positions)
        yield GaugeMetricFamily("fiberhil_standing_alarms", "How many alarms stand.", len(alarms))

    def _of_the_webhook(self) -> Iterator[Metric]:
        webhook = self._monitor.board.webhook
        yield GaugeMetricFamily(
            "fiberhil_webhook_waiting_posts", "Posts that are not delivered.", webhook.waiting
        )
        yield CounterMetricFamily(
            "fiberhil_webhook_delivered", "Posts that were delivered.", webhook.delivered
        )
        yield CounterMetricFamily("fiberhil_webhook_failures", "Tries that failed.", webhook.failures)
        yield CounterMetricFamily("fiberhil_webhook_dropped", "Posts that were given up.", webhook.dropped)


@contextmanager
def served(monitor: Monitor, host: str, port: int) -> Iterator[str]:
    """Serve the metrics within the block, and yield their URL. Port 0 takes any free one."""
    registry = CollectorRegistry()
    registry.register(MonitorCollector(monitor))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FiberhilError(f"cannot serve metrics on port {port} of {host}: {reason}") from None
    try:
        shown_host = f"[{host}]" if ":" in host else host
        yield f"http://{shown_host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()
