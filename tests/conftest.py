import threading

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract import paths
from hypothesis import settings

from lab.standins import fake_engine

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def serve():
    """Runs a server on loopback for the length of a test, and gives its URL."""
    servers = []

    def start(server):
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def fake(serve):
    def start(fault="none", key=""):
        return (
            serve(fake_engine.Engine(fake_engine.parse(["--fake-fault", fault, "--fake-token-ms", "0.2"]), key)) + "/v1"
        )

    return start


class TextPath(str):
    """As much of a path as a simulated disk needs. Real ones would take half of a simulation's time."""

    def __truediv__(self, name):
        return TextPath(f"{self}/{name}")

    @property
    def name(self):
        return self.rpartition("/")[2]


@pytest.fixture
def simulated_paths(monkeypatch):
    for name in ("STATE", "RUN"):
        monkeypatch.setattr(paths, name, TextPath(getattr(paths, name)))
