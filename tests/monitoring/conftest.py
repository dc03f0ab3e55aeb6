import json
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.simulated_network import SimulatedNetwork
from fiberhil.formats.toml import write_toml
from fiberhil.jobs.serve import tables_of_served
from fiberhil.monitoring.virtual import serve_network
from tests.monitoring.helpers import INTERVAL_S, example_network

SPEED = 2000


@pytest.fixture(autouse=True)
def no_webhook_from_outside(monkeypatch):
    monkeypatch.delenv("FIBERHIL_WEBHOOK_URL", raising=False)
    monkeypatch.delenv("FIBERHIL_WEBHOOK_TOKEN", raising=False)


class SteppedNetwork(SimulatedNetwork):
    def polls(self, count):
        """Run for so many intervals, and keep the announcements in `last`. Returns their states and IDs."""
        self.last = list(self.announcements(count * INTERVAL_S))
        return [(line["state"], line["id"]) for line in self.last]

    def standing(self):
        return sorted(alarm.id for alarm in self.monitor.board.standing())


@pytest.fixture
def simulated(tmp_path):
    """Start the monitor on the example network and a simulated clock, and let it take its baselines."""
    with ExitStack() as stack:

        def start(fibers=0, healthy_polls=1, **changes):
            rig = stack.enter_context(closing(SteppedNetwork(example_network(fibers, **changes), tmp_path)))
            if healthy_polls:
                assert rig.polls(healthy_polls) == []
            return rig

        yield start


@pytest.fixture
def served(tmp_path):
    """Serve a network's instruments on loopback, and write network.toml for them."""
    with ExitStack() as stack:

        def start(network):
            network = network.updated(virtual={"speed": SPEED})
            instruments = stack.enter_context(serve_network(network, SPEED))
            write_toml(tmp_path / "network.toml", tables_of_served(network, instruments))
            return instruments

        yield start


class Receiver:
    """A webhook on loopback. It answers with `status`, and keeps the posts that it has answered with success."""

    def __init__(self):
        self.status = 200
        self.requests = []
        self.posts = []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver.status(body) if callable(receiver.status) else receiver.status
                receiver.requests.append((self.path, dict(self.headers), body))
                if status == 200:
                    receiver.posts.append(body)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def receiver():
    with closing(Receiver()) as started:
        yield started
