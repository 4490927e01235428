"""Times a server on its own host, for the benchmark. `own`: the bare engine and the checks. `outage`: a switch."""

import importlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, "/usr/local/bin/sparkfleet-host")
containers, linux, servers, verification = (
    importlib.import_module(f"sparkfleet_host.host.{name}")
    for name in ("base.containers", "serving.linux", "serving.server", "serving.verification")
)


def seconds_until(done: Callable[[], object]) -> float:
    began = time.monotonic()
    while not done():
        if time.monotonic() - began > 600:
            sys.exit("gave up waiting")
        time.sleep(0.02)
    return time.monotonic() - began


def main(what: str) -> dict[str, float]:
    server = servers.last_good(linux.LOCAL)["smol"]
    answers = server.endpoint(1).answers
    if what == "outage":
        seconds_until(lambda: not answers())
        # Until it is verified and recorded, which is later than its first answer.
        return {"outage": seconds_until(lambda: server.records.state()["last_good"]["smol"] != server.release["id"])}
    server.stop()
    with tempfile.TemporaryDirectory() as scratch:
        command = containers.serve_command(server.release, server.release["env"], Path(scratch), [])
        engine = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        start = seconds_until(answers)
        engine.terminate()
        stop = seconds_until(lambda: engine.poll() is not None)
    server.start()
    server.await_ready(str)
    return {"start": start, "stop": stop, "checks": seconds_until(lambda: verification.verify(server))}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
