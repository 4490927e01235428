"""make soak: nightlies on two hosts behind a gateway, a third of them bad, under client load. See docs/lab.md."""

import itertools
import json
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass

from . import engine, engines, fleet
from .clients import ANN, Answer, client, steady_load
from .common import LabError, wait_for
from .user import Host, Lab

CANARY_SECONDS, PROBATION_SECONDS, LIFE_SECONDS = 22, 30, 12
# Each kind of bad nightly, as its image's environment. The late ones pass their checks.
BAD = {
    "crashes late": (f"FAKE_LIFE_SECONDS={LIFE_SECONDS}",),
    "does not start": ("FAKE_FAULT=no-start",),
    "answers 500 late": (f"FAKE_SOUR_SECONDS={LIFE_SECONDS}",),
    "answers wrongly": ("FAKE_FAULT=wrong-answer",),
    "emits garbage late": (f"FAKE_SOUR_SECONDS={LIFE_SECONDS}", "FAKE_SOUR_FAULT=garbage"),
    "dies at a request": ("FAKE_FAULT=dies",),
    "emits garbage": ("FAKE_FAULT=garbage",),
}
GOOD, POWER_CUT = "good", "good, and a power cut"
SERVICES = ("caretaker", "server@smol", "proxy")


@dataclass
class Use:
    """What one host uses, in megabytes."""

    disk: float
    records: float
    memory: dict[str, float]

    def __str__(self) -> str:
        services = ", ".join(f"{name} {size:.1f}" for name, size in self.memory.items())
        return f"disk {self.disk:.0f} MB, of which records {self.records:.2f}; memory in MB: {services}"


def _megabytes(host: Host, paths: str) -> float:
    """Measure folders, without the file systems that Docker has mounted in them."""
    return int(host.sh(f"du -sbxc {paths} 2>/dev/null | tail -1").split()[0]) / 1e6


def _resident(host: Host, service: str) -> float:
    """Measure a service's main process, and for the proxy its workers too."""
    main = host.process_of(f"sparkfleet-{service}")
    chosen = f"-p {main}" + (f" --ppid {main}" if service == "proxy" else "")
    return sum(map(int, host.sh(f"ps -o rss= {chosen}").split())) / 1000


def measure(host: Host, services: tuple[str, ...] = SERVICES) -> Use:
    disk = _megabytes(host, "/var/lib/sparkfleet /var/lib/docker /var/lib/containerd")
    records = _megabytes(host, "--exclude=blobs --exclude=weights --exclude=models /var/lib/sparkfleet")
    return Use(disk, records, {name: _resident(host, name) for name in services})


def calendar(count: int) -> list[str]:
    """Choose each night's kind. The first two are good, so that there is a release to go back to."""
    kinds = list(itertools.islice(itertools.cycle(BAD), count // 3)) + [POWER_CUT] * (count // 10)
    kinds += [GOOD] * (count - 2 - len(kinds))
    random.Random(2026).shuffle(kinds)
    return [GOOD, GOOD, *kinds]


def _image(host: Host) -> str:
    """Return the digest of the image in the host's last good release."""
    release_id = host.state()["last_good"]["smol"]
    return str(json.loads(host.sh(f"cat /var/lib/sparkfleet/releases/{release_id}.json"))["image"]["digest"])


def night(lab: Lab, number: int, kind: str) -> None:
    """Publish a nightly, upgrade, and leave the hosts alone until they have judged it."""
    canary, other = lab.hosts
    before = _image(other)
    digests = engines.publish(engine.start(), "fake", env=BAD.get(kind, ()), news=f"night-{number}")
    is_refused = kind in BAD and not kind.endswith("late")
    lab.cli("upgrade", ok=not is_refused)
    if _image(other) != before:
        raise LabError(f"night {number}: {other.name} did not wait for its canary")
    expected = before if kind in BAD else digests[engines.ARCHITECTURE]
    if kind == POWER_CUT:
        lab.hosts[number % 2].reboot(clean=False)
        wait_for("the host's return", lab.hosts[number % 2].answer)
    if kind in BAD:
        wait_for("the canary to go back", lambda: _image(canary) == before and canary.answer(), 120)
    else:
        time.sleep(CANARY_SECONDS)
        lab.site()
    if [_image(host) for host in lab.hosts] != [expected, expected]:
        raise LabError(f"night {number} ({kind}): the hosts are not on the image that they should be")


def _tally(answers: list[Answer]) -> Counter[str]:
    lost = sum(bool(each.trouble) for each in answers)
    return Counter(requests=len(answers), lost=lost, garbage=sum("! ! !" in each.text for each in answers))


def _describe(tally: Counter[str]) -> str:
    return f"{tally['requests']} requests, {tally['lost']} lost, {tally['garbage']} answered with garbage"


def soak(count: int) -> None:
    fleet.up(["cpu", "cpu", "gateway"], "fake", {"sparkfleet_gateway_keys": {"ann": ANN}}, cache=True)
    lab = Lab()
    lab.set(canary_hours=CANARY_SECONDS / 3600, probation_hours=PROBATION_SECONDS / 3600)
    lab.override(args={"fake-slots": 9, "fake-token-ms": 10}, watchdog={"interval_seconds": 1})
    lab.site()
    gateway, totals = lab.named["lab-gw"], dict[str, Counter[str]]()
    with steady_load(client(gateway.address)) as answers:
        counted = 0
        for number, kind in enumerate(calendar(count), 1):
            night(lab, number, kind)
            tonight = answers[counted:]
            counted += len(tonight)
            totals.setdefault(kind, Counter()).update(_tally(tonight), nights=1)
            print(f"Night {number}, {kind}: {_describe(_tally(tonight))}.", flush=True)
            for trouble in {each.trouble for each in tonight} - {""}:
                print(f"  {trouble[:200]}")
            if number in (5, count // 2, count):
                for host in lab.hosts:
                    print(f"  {host.name}: {measure(host)}")
                print(f"  {gateway.name}: {measure(gateway, ('caretaker', 'proxy'))}", flush=True)
    print()
    for kind, tally in totals.items():
        print(f"{kind} ({tally['nights']} of {count}): {_describe(tally)}.")
    print(f"In all: {_describe(sum(totals.values(), Counter()))}.")


if __name__ == "__main__":
    try:
        soak(int(sys.argv[1]) if sys.argv[1:] else 30)
    finally:
        fleet.down()
