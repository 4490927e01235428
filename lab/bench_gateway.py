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
def _server(port: int, *argv: object, **env: str) -> Iterator[None]:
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
            yield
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
def _litellm(engine_port: int) -> Iterator[int]:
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
        with _server(port, folder / "bin/litellm", "--config", path, "--telemetry", "False", **offline):
            yield port


def _send(connection: http.client.HTTPConnection, size: int, question: str, **more: object) -> http.client.HTTPResponse:
    body = {"messages": [{"role": "user", "content": question.ljust(size, ".")}], **more, "model": "smol"}
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    connection.request("POST", "/v1/chat/completions", json.dumps(body).encode(), headers)
    if (response := connection.getresponse()).status != 200:
        raise LabError(f"port {connection.port} answered {response.status}: {response.read(300)!r}")
    return response


def _connect(port: int) -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", port, timeout=120)


def _milliseconds(connection: http.client.HTTPConnection, size: int) -> float:
    began = time.perf_counter()
    if b"Paris" not in _send(connection, size, "France").read():
        raise LabError(f"port {connection.port} gave a wrong answer")
    return (time.perf_counter() - began) * 1000


def latency() -> None:
    with _fleet(0) as (port, rig), _litellm(port) as litellm_port:
        ways = [_connect(each) for each in (port, rig.gateway.port, litellm_port)]
        for size in (4_000, 200_000):
            rounds = [[_milliseconds(way, size) for way in ways] for _ in range(WARM_UP + REQUESTS)][WARM_UP:]
            direct, ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"A {size // 1000} KB request takes {direct:.2f} ms. Gateway and door add {ours - direct:.2f} ms, "
                f"and LiteLLM {theirs - direct:.2f} ms: {(ours - direct) / (theirs - direct):.3f} x."
            )


def memory() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 32768), most))
    with _fleet(500) as (_, rig):
        streams = [_send(_connect(rig.gateway.port), 4_000, f"{n}: for ever", stream=True) for n in range(STREAMS)]
        for _ in range(20):
            if not all(each.readline() for each in streams):
                raise LabError("a stream ended")
        gateway, door = (each.memory() / 1e6 for each in (rig.gateway, rig.doors["one"]))
        print(f"{STREAMS} open streams: {gateway:.0f} MB on the gateway (under 300 MB), {door:.0f} MB on the door.")
    with _fleet(0) as (_, rig), ThreadPoolExecutor(64) as pool:

        def send_large(_: int) -> None:
            with closing(_connect(rig.gateway.port)) as connection:
                _milliseconds(connection, 8 << 20)

        list(pool.map(send_large, range(64)))
        print(f"64 requests of 8 MiB at once: {rig.gateway.memory() / 1e6:.0f} MB on the gateway.")


def main() -> None:
    latency()
    memory()
