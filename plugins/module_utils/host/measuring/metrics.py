"""The exporter: this host's memory, disk, GPUs, gateway and releases, and each engine's own metrics."""

import calendar
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import cast
from urllib.parse import parse_qs, urlsplit

from ...contract.dispatch import totals
from ...contract.errors import HostError
from ...contract.measuring import ExporterSettings
from ...contract.services import METRICS_FOLDER
from ...contract.state import Event
from ...contract.status import Phase
from ...contract.units import TIME_FORMAT
from ...endpoint import counters
from ...endpoint.client import Fault
from ..access import proxy
from ..base import system
from ..base.records import Records
from ..dispatching import usage
from ..probing import gpus, memory
from ..serving import server
from ..serving.linux import LOCAL

CONFIG = Path(METRICS_FOLDER, "exporter.json")
# A name without its prefix, its labels and its value. A value of None is left out.
Sample = tuple[str, Mapping[str, object], float | None]
_OUTCOMES = {"failed": (Event.FAILED, Event.RECOVERED), "passed": (Event.DEPLOYED, Event.ROLLED_BACK)}
# Our name for each of an engine's counters.
_COUNTERS = {
    "running": "requests_running",
    "waiting": "requests_waiting",
    "work": "progress",
    "generated": "generated_tokens_total",
    "prompted": "prompt_tokens_total",
}


def _settings() -> ExporterSettings:
    return cast(ExporterSettings, system.load(CONFIG))


def text(samples: Iterable[Sample]) -> str:
    """Write samples in Prometheus's text format."""
    families: dict[str, list[str]] = {}
    for name, labels, value in samples:
        if value is not None:
            escaped = {
                key: str(each).replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
                for key, each in labels.items()
            }
            pairs = ",".join(f'{key}="{each}"' for key, each in escaped.items())
            head = [f"# TYPE sparkfleet_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"]
            families.setdefault(name, head).append(f"sparkfleet_{name}{{{pairs}}} {float(value)}\n")
    return "".join(line for lines in families.values() for line in lines)


def _machine(config: ExporterSettings) -> Iterator[Sample]:
    found, kind = memory.meminfo(), {"unified": str(config["unified"]).lower()}
    yield "memory_total_bytes", kind, found["MemTotal"]
    yield "memory_available_bytes", kind, found["MemAvailable"]
    yield "load1", {}, os.getloadavg()[0]
    for path in [path for path in dict.fromkeys(("/", config["data_dir"], "/var/lib/docker")) if Path(path).exists()]:
        usage = os.statvfs(path)
        yield "disk_free_bytes", {"path": path}, usage.f_bavail * usage.f_frsize
        yield "disk_size_bytes", {"path": path}, usage.f_blocks * usage.f_frsize


def _gpus() -> Iterator[Sample]:
    if not gpus.pci_ids():
        return
    cards = gpus.cards().cards
    # Otherwise a driver that has failed would look like a host with no GPU.
    yield "gpu_up", {}, bool(cards)
    loads = gpus.loads() if cards else {}
    for card in cards:
        labels, (percent, watts) = {"gpu": card["index"], "name": card["name"]}, loads.get(card["index"], (None, None))
        yield "gpu_utilization_ratio", labels, percent and percent / 100
        yield "gpu_power_watts", labels, watts
        yield "gpu_temperature_celsius", labels, card["celsius"]
        yield "gpu_clock_hertz", labels, card["mhz"] and card["mhz"] * 1e6
        yield "gpu_max_clock_hertz", labels, card["max_mhz"] and card["max_mhz"] * 1e6
        # A GB10 reports none: its memory is the host's.
        yield "gpu_memory_total_bytes", labels, card["total"]
        yield "gpu_memory_free_bytes", labels, card["free"]


def _seconds(stamp: str | None) -> float | None:
    return calendar.timegm(time.strptime(stamp, TIME_FORMAT)) if stamp else None


def _releases() -> Iterator[Sample]:
    records = Records()
    state, history = records.state(), records.history(200)
    yield "quarantined_releases", {}, len(state["quarantine"])
    yield "switching", {}, bool(state["attempt"])
    yield "stopped", {}, bool(state["stopped"])
    for outcome, events in _OUTCOMES.items():
        last = max((each["at"] for each in history if each["event"] in events), default=None)
        yield "last_rollout_timestamp_seconds", {"outcome": outcome}, _seconds(last) or 0
    for name, each in server.last_good(LOCAL, state).items():
        labels, ledger, verified = {"model": name}, records.ledger(each.slug), state["verified"].get(name, {})
        release, phase = each.release, each.status().get("phase")
        yield "release_info", labels | {"release": release["id"], "engine": release["engine"]}, 1
        yield "server_serving", labels, phase == Phase.SERVING
        yield "server_asleep", labels, each.is_on_demand and not each.is_awake() and each.is_wakeable()
        yield "server_start_seconds", labels, ledger["start_seconds"] or None
        yield "server_restarts", labels, ledger["restarts"]
        yield "server_budget_spent", labels, each.has_spent_budget()
        yield "last_check_timestamp_seconds", labels, _seconds(verified.get("at"))
        yield "last_check_tokens_per_second", labels, verified.get("tok_s")


def _gateway() -> Iterator[Sample]:
    for row in proxy.statistics(5):
        if row["pxname"] == "clients":
            yield "gateway_connections", {}, int(row["scur"])
            for code in ("2xx", "4xx", "5xx"):
                yield "gateway_responses_total", {"code": code}, int(row[f"hrsp_{code}"])
        elif row["pxname"].startswith("model-"):
            labels = {"pool": row["pxname"].removeprefix("model-"), "replica": row["svname"]}
            yield "gateway_replica_up", labels, row["status"].startswith("UP")
            yield "gateway_replica_requests", labels, int(row["scur"])


def _usage() -> Iterator[Sample]:
    try:
        rows = usage.stored()
    except HostError:
        yield "usage_readable", {}, 0
        return
    for key, models in totals(rows).items():
        for model, counts in models.items():
            for name, count in cast("dict[str, int]", counts).items():
                yield f"usage_{name}_total", {"key": key, "model": model}, count


def of_engine(name: str, timeout: float) -> str:
    """Write whether a model's engine answers, its counters under our names, and then its own metrics."""
    each = server.last_good(LOCAL).get(name)
    if not each or not each.owns_port():
        return text([("engine_up", {}, 0)])
    if each.release["engine"] not in ("vllm", "llamacpp", "sglang"):
        return text([("engine_up", {}, each.endpoint(timeout).answers())])
    try:
        own = each.endpoint(timeout).text("/metrics")
    except Fault:
        return text([("engine_up", {}, each.endpoint(timeout).answers())])
    ours: list[Sample] = [(f"engine_{_COUNTERS[key]}", {}, value) for key, value in counters.read(own).items()]
    return text([("engine_up", {}, 1), *ours]) + own


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        pass

    def answer(self, query: dict[str, list[str]]) -> str:
        if "model" in query:
            # A frozen engine is asked twice, and the answer has to come before Prometheus gives up.
            given = float(self.headers.get("X-Prometheus-Scrape-Timeout-Seconds", 10))
            return of_engine(query["model"][0], min(max(given, 1), 30) / 3)
        if "ping" in query:
            return ""
        return text([*_machine(_settings()), *_gpus(), *_releases(), *_gateway(), *_usage()])

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        try:
            status, body = (200, self.answer(parse_qs(url.query))) if url.path == "/metrics" else (404, "")
        except (HostError, OSError, ValueError) as error:
            status, body = 500, f"{error}\n"
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


def serve() -> None:
    """Answer Prometheus until the service is stopped."""
    ThreadingHTTPServer(("127.0.0.1", _settings()["port"]), _Handler).serve_forever()
