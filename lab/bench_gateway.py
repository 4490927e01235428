"""The gateway's cost beside LiteLLM's proxy, on loopback, in front of one scripted engine."""

import http.client
import json
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Key

from .common import CACHE, SOURCE, LabError, run, say, wait_for
from .rig import ENGINE_KEY, Rig, free_port

LITELLM = "1.108.22"
REQUESTS, WARM_UP, STREAMS = 500, 50, 1000
# The engine's own, so that one request suits all three ways to it.
KEY = ENGINE_KEY


@contextmanager
def _server(port: int, *argv: object, **env: str) -> Iterator[int]:
    """Run a server, and give its process id."""

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [*map(str, argv), "--host", "127.0.0.1", "--port", str(port)],
        env=os.environ | env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            wait_for(str(argv[0]), listens, 180)
            yield process.pid
        finally:
            process.kill()


@contextmanager
def _fleet(token_ms: int) -> Iterator[tuple[int, Rig]]:
    port, script = free_port(), SOURCE / "standins/fake_engine.py"
    with _server(port, sys.executable, script, "--fake-token-ms", token_ms, "--fake-slots", STREAMS, VLLM_API_KEY=KEY):
        rig = Rig({"one": {"smol": port}}, {"bench": Key(key=KEY)})
        try:
            yield port, rig
        finally:
            rig.stop()


@contextmanager
def _litellm(engine_port: int) -> Iterator[tuple[int, int]]:
    """Run LiteLLM's proxy, and give its port and its process id."""
    folder, port = CACHE / f"litellm-{LITELLM}", free_port()
    if not (folder / "bin/litellm").exists():
        say("installing LiteLLM (once)")
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/pip", "install", f"litellm[proxy]=={LITELLM}")
    upstream = {"model": "hosted_vllm/smol", "api_base": f"http://127.0.0.1:{engine_port}/v1", "api_key": KEY}
    config = {
        "model_list": [{"model_name": "smol", "litellm_params": upstream}],
        "general_settings": {"master_key": KEY},
    }
    # So that it asks nothing of the internet.
    offline = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOG": "ERROR",
    }
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "config.yaml")).write_text(json.dumps(config))
        with _server(port, folder / "bin/litellm", "--config", path, "--telemetry", "False", **offline) as pid:
            yield port, pid


def _body(size: int, question: str, **more: object) -> bytes:
    message = {"role": "user", "content": question.ljust(size, ".")}
    return json.dumps({"messages": [message], **more, "model": "smol"}).encode()


def _send(connection: http.client.HTTPConnection, body: bytes) -> http.client.HTTPResponse:
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    if not connection.port:
        headers["x-sparkfleet-model"] = "smol"
    connection.request("POST", "/v1/chat/completions", body, headers)
    if (response := connection.getresponse()).status != 200:
        raise LabError(f"port {connection.port} answered {response.status}: {response.read(300)!r}")
    return response


def _connect(port: int) -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", port, timeout=120)


def _connect_past_dispatcher(rig: Rig) -> http.client.HTTPConnection:
    """Take the way that the dispatcher takes. No design with a TLS link and a door can cost less."""
    connection = _connect(0)
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(str(rig.gateway.folder / "pools.sock"))
    return connection


def _milliseconds(connection: http.client.HTTPConnection, body: bytes) -> float:
    began = time.perf_counter()
    if b"Paris" not in _send(connection, body).read():
        raise LabError(f"port {connection.port} gave a wrong answer")
    return (time.perf_counter() - began) * 1000


def latency() -> None:
    with _fleet(0) as (port, rig), _litellm(port) as (litellm_port, _):
        ways = [*(_connect(each) for each in (port, rig.gateway.port, litellm_port)), _connect_past_dispatcher(rig)]
        for size, count in ((4_000, REQUESTS), (200_000, REQUESTS), (2_000_000, REQUESTS // 5)):
            body = _body(size, "France")
            rounds = [[_milliseconds(way, body) for way in ways] for _ in range(WARM_UP + count)][WARM_UP:]
            direct, ours, theirs, bare = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"A {size // 1000} KB request takes {direct:.2f} ms. Gateway and door add {ours - direct:.2f} ms, "
                f"and LiteLLM {theirs - direct:.2f} ms: {(ours - direct) / (theirs - direct):.3f} x. "
                f"With no dispatcher they add {bare - direct:.2f} ms: {(bare - direct) / (theirs - direct):.3f} x."
            )


def _stream(port: int, size: int, number: int, **more: object) -> http.client.HTTPResponse:
    return _send(_connect(port), _body(size, f"{number}: for ever", stream=True, **more))


def _cpu_seconds(process_ids: list[int]) -> float:
    """Add up the time that these processes have had, with that of their threads which have ended."""
    fields = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in process_ids]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def _microseconds_a_token(port: int, process_ids: list[int], streams: int, tokens: int) -> float:
    def read(number: int) -> None:
        if _stream(port, 4_000, number, max_tokens=tokens).read().count(b"data: ") < tokens:
            raise LabError(f"port {port} cut a stream")

    before = _cpu_seconds(process_ids)
    with ThreadPoolExecutor(streams) as pool:
        list(pool.map(read, range(streams)))
    return (_cpu_seconds(process_ids) - before) / streams / tokens * 1e6


def cpu() -> None:
    """Measure streams of 50 tokens a second, which LiteLLM can still follow on one core."""
    with _fleet(20) as (port, rig), _litellm(port) as (litellm_port, litellm):
        _microseconds_a_token(litellm_port, [litellm], 2, 10)
        for streams in (4, 32):
            door_before = _cpu_seconds(rig.doors["one"].process_ids)
            ours = _microseconds_a_token(rig.gateway.port, rig.gateway.process_ids, streams, 1000)
            door = (_cpu_seconds(rig.doors["one"].process_ids) - door_before) / streams * 1000
            theirs = _microseconds_a_token(litellm_port, [litellm], streams, 1000)
            print(
                f"A token in one of {streams} streams costs the gateway {ours:.0f} µs of CPU, and LiteLLM "
                f"{theirs:.0f} µs: {ours / theirs:.3f} x. The door takes {door:.0f} µs on its own host."
            )


def memory() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 32768), most))
    with _fleet(500) as (_, rig):
        with ThreadPoolExecutor(50) as pool:
            streams = list(pool.map(lambda number: _stream(rig.gateway.port, 200_000, number), range(STREAMS)))
        for _ in range(20):
            if not all(each.readline() for each in streams):
                raise LabError("a stream ended")
        gateway, door = (each.memory() / 1e6 for each in (rig.gateway, rig.doors["one"]))
        print(f"{STREAMS} streams of 200 KB: {gateway:.0f} MB on the gateway (under 300), {door:.0f} on the door.")
    with _fleet(0) as (_, rig), ThreadPoolExecutor(64) as pool:

        def send_large(_: int) -> None:
            with closing(_connect(rig.gateway.port)) as connection:
                _milliseconds(connection, _body(8 << 20, "France"))

        list(pool.map(send_large, range(64)))
        print(f"64 requests of 8 MiB at once: {rig.gateway.memory() / 1e6:.0f} MB on the gateway.")


def main() -> None:
    latency()
    cpu()
    memory()
