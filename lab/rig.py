"""A gateway and its front doors as processes on loopback, from the kit's own files, for tests and the benchmark.

HAPROXY in the environment names another build of HAProxy to run.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.access import ModelDoor, ProxyPeers
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.dispatch import (
    HostSummary,
    ModelSummary,
    UsageRow,
)
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.access import proxy as on_host
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.dispatching import usage
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.access import catalog, proxy
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Key
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import agent

from .common import ROOT, LabError, require, run, wait_for

DISPATCHER_UNIT = ROOT / "templates/units/sparkfleet-dispatcher.service.j2"
CONTEXT = 131072
ENGINE_KEY = "the-engines-key"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])


class Proxy:
    def __init__(self) -> None:
        require({"haproxy": "haproxy", "openssl": "openssl"})
        self.program = os.environ.get("HAPROXY", "haproxy")
        self.scratch = tempfile.TemporaryDirectory()
        self.folder, self.port, self.identity = Path(self.scratch.name), free_port(), on_host.new_identity()
        self.dispatchers: list[subprocess.Popen[bytes]] = []
        self.listener = socket.socket(socket.AF_UNIX)
        self.certificate = on_host.certificate(self.identity)

    def write(self, name: str, text: str) -> None:
        (self.folder / "partial").write_text(text)
        (self.folder / "partial").replace(self.folder / name)

    def start(self, routes: dict[str, list[str]], peers: ProxyPeers, **binds: object) -> None:
        version = tuple(map(int, re.findall(r"\d+", run(self.program, "-v"))[:2]))
        places = {"run": self.folder, "folder": self.folder, "admitted": self.folder / "admitted"}
        places |= {"dispatcher": self.folder / "dispatcher.sock", "summary": self.folder / "summary"}
        files = proxy.configuration(routes, peers, version, **places, **binds)
        for name, text in {**files, "identity.pem": self.identity}.items():
            self.write(name, text)
        with (self.folder / "log").open("w") as log:
            command = [self.program, "-db", "-f", str(self.folder / "haproxy.cfg")]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        if routes:
            (self.folder / "program").write_bytes(agent.program())
            self.listener.bind(str(places["dispatcher"]))
            self.listener.listen(4096)
            self.start_dispatcher()
        wait_for("HAProxy", lambda: self.process.poll() is not None or (self.folder / "door.sock").exists())
        if self.process.poll() is not None:
            raise LabError(self.log())

    def start_dispatcher(self) -> None:
        """Start it as its unit does, in a group of processes that its successors share."""
        places = [self.folder / "pools.sock", self.folder, self.folder]
        command = [sys.executable, "-I", str(self.folder / "program"), "dispatch", *map(str, places)]
        environment = os.environ | dict(re.findall(r"Environment=(\w+)=(.*)", DISPATCHER_UNIT.read_text()))
        environment.pop("NOTIFY_SOCKET", None)
        self.dispatchers.append(
            subprocess.Popen(command, stdin=self.listener.fileno(), env=environment, process_group=0)
        )

    def kill_dispatcher(self) -> None:
        while self.dispatchers:
            with suppress(ProcessLookupError):
                os.killpg(self.dispatchers[-1].pid, signal.SIGKILL)
            self.dispatchers.pop().wait()

    def usage(self) -> list[UsageRow]:
        return usage.stored("", self.folder)

    @property
    def process_ids(self) -> list[int]:
        return [each.pid for each in (self.process, *self.dispatchers)]

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def memory(self) -> int:
        """Return the most that HAProxy and its dispatcher have had resident, in bytes."""
        texts = [Path(f"/proc/{each}/status").read_text() for each in self.process_ids]
        return sum(int(re.findall(r"VmHWM:\s+(\d+)", text)[0]) for text in texts) * 1024

    def stop(self) -> None:
        self.kill_dispatcher()
        self.listener.close()
        self.process.kill()
        self.process.wait()
        self.scratch.cleanup()


class Rig:
    """A gateway before a front door for each host. `engines` has, for each host, the port of each of its models."""

    def __init__(
        self,
        engines: dict[str, dict[str, int]],
        keys: dict[str, Key],
        fallbacks: dict[str, list[str]] | None = None,
        origins: tuple[str, ...] = (),
    ) -> None:
        self.fallbacks = fallbacks or {}
        self.engines, self.gateway, self.doors = engines, Proxy(), {host: Proxy() for host in engines}
        self.routes = {
            name: [host for host in engines if name in engines[host]] for each in engines.values() for name in each
        }
        for host, door in self.doors.items():
            self.admit(host, "open")
            door.write("summary", json.dumps(self.summary(host)))
            peers = ProxyPeers(doors={}, gateways={"gateway": self.gateway.certificate})
            door.start({}, peers, door_bind=f"127.0.0.1:{door.port}", binds=[])
        known = {
            host: ModelDoor(
                address="127.0.0.1", port=each.port, certificate=each.certificate, names=list(engines[host])
            )
            for host, each in self.doors.items()
        }
        self.set_keys(keys)
        binds = [f"127.0.0.1:{self.gateway.port}"]
        self.gateway.start(self.routes, {"doors": known, "gateways": {}}, door_bind="", binds=binds, origins=origins)
        self.url = f"http://{binds[0]}/v1"

    def set_keys(self, keys: dict[str, Key]) -> None:
        for name, text in catalog.files(keys, {}, self.fallbacks, list(self.engines)).items():
            self.gateway.write(name, text)
        self.gateway.write("access", proxy.access_list(keys, [*self.routes, *self.fallbacks]))

    def summary(self, host: str) -> HostSummary:
        """Make up what a host would say of itself."""
        models = {
            name: ModelSummary(
                names=[name],
                engine="vllm",
                weights=name,
                release="0123456789ab",
                state="serving",
                on_demand=False,
                on_probation=False,
                context=CONTEXT,
                start_seconds=0,
            )
            for name in self.engines[host]
        }
        return HostSummary(models=models, memory=[], events=[])

    def admit(self, host: str, state: str) -> None:
        lines = [f"{name} {state} {port} {ENGINE_KEY}\n" for name, port in self.engines[host].items()]
        self.doors[host].write("admitted", "" if state == "closed" else "".join(lines))

    def stop(self) -> None:
        for each in (self.gateway, *self.doors.values()):
            each.stop()
