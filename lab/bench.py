"""make bench: speed figures, each against a baseline from the same run. See docs/lab.md."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.words import FreeForm

from . import bench_gateway, bench_load, bench_swap, fleet
from .common import ROOT, STATE, LabError
from .user import PROGRAMS, Lab, execute

RUNS = 5
# For ratios whose targets leave less room than one run differs from the next.
CLOSE_RUNS = 15
FLOOR = "[{hosts: all, gather_facts: false, tasks: [{ansible.builtin.stat: {path: /}}]}]"
STOPWATCH = "python3 /opt/lab/stopwatch.py"


def _timed(*argv: object) -> float:
    began = time.monotonic()
    execute(*argv)
    return time.monotonic() - began


def outage() -> None:
    fleet.up(["cpu"], "llamacpp")
    lab, runs = Lab(), []
    lab.site()
    for seed in range(RUNS):
        own = json.loads(lab.hosts[0].sh(f"{STOPWATCH} own"))
        lab.override(args={"seed": seed})
        with ThreadPoolExecutor() as pool:
            watching = pool.submit(lab.hosts[0].sh, f"{STOPWATCH} outage")
            lab.site()
            runs.append(own | json.loads(watching.result()))
    stop, start, checks, total = (
        statistics.median(run[key] for run in runs) for key in ("stop", "start", "checks", "outage")
    )
    print(
        f"Out of service in a switch: {total:.2f} s. The engine stops in {stop:.2f} s and starts in {start:.2f} s, and"
    )
    print(f"the checks take {checks:.2f} s, so sparkfleet adds {total - stop - start - checks:.2f} s (at most 3 s).")


def _floor() -> float:
    (STATE / "floor.yml").write_text(FLOOR)
    return _timed(PROGRAMS / "ansible-playbook", "-i", fleet.INVENTORY, STATE / "floor.yml")


def _tell(what: str, times: Sequence[float], floors: Sequence[float], limit: float) -> None:
    """Compare each run with the floor of its own round, since the machine's speed drifts."""
    low, ratio, high = statistics.quantiles([each / floor for each, floor in zip(times, floors, strict=True)])
    seconds, floor = statistics.median(times), statistics.median(floors)
    print(
        f"{what}: {seconds:.2f} s, {ratio:.2f} x the floor of {floor:.2f} s (at most {limit} x). "
        f"The middle half of {len(times)} rounds lies between {low:.2f} and {high:.2f}."
    )


def _unchanged(lab: Lab) -> float:
    """Time a run with nothing to do, and status. Then make sure that they are not fast by being blind."""
    status = (PROGRAMS / "sparkfleet", "status", "-i", fleet.INVENTORY)
    rounds = [(_timed(*lab.command()), _floor(), _timed(*status)) for _ in range(CLOSE_RUNS)]
    site, floor, look = zip(*rounds, strict=True)
    _tell(f"No change on {len(lab.hosts)}", site, floor, 1.35)
    _tell(f"status on {len(lab.hosts)}", look, floor, 1.2)
    lab.hosts[-1].sh("echo '# by hand' >> /etc/systemd/system/sparkfleet-server@.service")
    execute(*status, ok=False)
    lab.site()
    execute(*status)
    return float(statistics.median(site))


def _changed(lab: Lab, runs: int = CLOSE_RUNS) -> None:
    rounds = []
    for seed in range(runs):
        lab.override(lab.hosts[0].name, args={"seed": seed})
        rounds.append((_timed(*lab.command()), _floor()))
    site, floor = zip(*rounds, strict=True)
    _tell(f"A changed argument on one of {len(lab.hosts)}", site, floor, 3.5)


def one_host() -> None:
    fleet.up(["cpu"], "fake")
    (lab := Lab()).site()
    _unchanged(lab)
    _changed(lab)


def four_hosts() -> None:
    fleet.up(["cpu"] * 4, "fake", cache=True)
    lab = Lab()
    before = lab.upstream_bytes()
    lab.site()
    sent, stored = lab.upstream_bytes() - before, int(lab.hosts[0].sh("du -sb /var/lib/sparkfleet/blobs").split()[0])
    print(f"Upstream sent {sent / 1e6:.0f} MB for 4 hosts: {sent / stored:.3f} copies (at most 1.1).")
    _unchanged(lab)
    _changed(lab)


def sixteen_hosts() -> None:
    fleet.up(["cpu"] * 16, "fake")
    lab, pairs = Lab(), []
    lab.site()
    unchanged = _unchanged(lab)
    _changed(lab, RUNS)

    def deploy_last(hosts: FreeForm) -> float:
        lab.cli("uninstall", "--yes", "--limit", "lab-16")
        lab.group["hosts"] = hosts
        lab.set()
        return _timed(*lab.command())

    everyone = lab.group["hosts"]
    for _ in range(3):
        pairs.append((deploy_last({"lab-16": everyone["lab-16"]}), deploy_last(everyone)))
    alone, added = map(statistics.median, zip(*pairs, strict=True))
    limit = 1.3 * alone + unchanged
    print(f"Adding a host to 15: {added:.1f} s; alone {alone:.1f} s. {added / limit:.2f} of the limit, {limit:.1f} s.")


def _plan(count: int) -> tuple[float, float]:
    """Seconds, and megabytes at most."""
    group = {"hosts": {f"spark-{number}": None for number in range(count)}}
    variables = {"sparkfleet_hardware": "dgx-spark", "sparkfleet_models": {"qwen": {"recipe": "qwen3.6-35b-a3b"}}}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "hosts.yml")).write_text(json.dumps({"sparks": {**group, "vars": variables}}))
        began, command = (
            time.monotonic(),
            [str(PROGRAMS / "sparkfleet"), "plan", "-i", str(path), "--offline", "--json"],
        )
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise LabError("the plan failed")
        return time.monotonic() - began, usage.ru_maxrss / 1000


def planning() -> None:
    (small, _), (large, memory) = (sorted(_plan(count) for _ in range(RUNS))[RUNS // 2] for count in (100, 1000))
    print(
        f"Planning 1,000 hosts: {large:.2f} s and {memory:.0f} MB (under 500 MB), "
        f"{large / small:.1f} x the {small:.2f} s for 100 (at most 12 x)."
    )


ON_THE_LAB = {
    "outage": outage,
    "swap": bench_swap.main,
    "1": one_host,
    "4": four_hosts,
    "16": sixteen_hosts,
}
ON_THE_LAB |= {"vllm": bench_load.agreement, "by-hand": bench_load.by_hand}
PARTS = {"plan": planning, "gateway": bench_gateway.main, "load": bench_load.known_timing, **ON_THE_LAB}

if __name__ == "__main__":
    # As pip does when it installs sparkfleet, and has done for Ansible.
    compileall.compile_dir(ROOT / "plugins", quiet=1)
    for part in sys.argv[1:] or PARTS:
        try:
            PARTS[part]()
        finally:
            if part in ON_THE_LAB:
                fleet.down()
