"""sparkfleet_canary_hours: which hosts keep their release until a like host has served the new one for long enough."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...module_utils.contract.release import Release, group_of
from ...module_utils.contract.state import WELL, Health, HostState, ServerSurvey, kept_releases, quarantined
from ...module_utils.contract.units import duration
from .terms import BRINGS, Verb


@dataclass
class Candidate:
    """One host: what it serves, and what a run wants of it. A host outside the run has only the first."""

    state: HostState
    servers: Mapping[str, ServerSurvey]
    releases: list[Release]
    changes: Mapping[str, Verb]
    hours: float

    def brought(self) -> list[Release]:
        return [each for each in self.releases if self.changes.get(each["name"]) in BRINGS]

    def at_stake(self) -> list[Release]:
        """List the new releases that would replace a healthy one. One that the host has served before is no risk."""
        if not self.hours:
            return []
        known = kept_releases(self.state)
        changed = [each for each in self.releases if self.changes.get(each["name"]) == Verb.CHANGED]
        return [each for each in changed if each["id"] not in known and self._is_healthy(each["name"])]

    def _is_healthy(self, model: str) -> bool:
        return self.servers[model]["health"] in WELL


def _likeness(release: Release) -> tuple[str, str]:
    """Say what like hosts with the same release have in common. The ranks of a shared model have ids of their own."""
    return release["hardware"], group_of(release) or release["id"]


def _serving(hosts: Mapping[str, Candidate], release: Release) -> Iterator[tuple[str, ServerSurvey]]:
    for name, host in hosts.items():
        server = host.servers.get(release["name"])
        if server and _likeness(server["release"]) == _likeness(release) and not host.state["stopped"]:
            yield name, server


def _why_wait(hosts: Mapping[str, Candidate], release: Release, hours: float, taking: list[str]) -> str:
    """Say why a host has to wait for a release. It need not if it is to be the canary, or the canary's time is over."""
    serving = dict(_serving(hosts, release))
    served = {name: each["served_seconds"] for name, each in serving.items() if each["health"] in WELL}
    if any(seconds >= hours * 3600 for seconds in served.values()):
        return ""
    canary = max(served, key=lambda name: served[name]) if served else next(iter([*serving, *taking]), "")
    if not canary:
        return ""
    left = duration(hours * 3600 - served.get(canary, 0))
    return f"it waits for {release['name']} {release['id']}, which {canary} has to serve for another {left}"


def waiting(hosts: Mapping[str, Candidate]) -> dict[str, str]:
    """Return the hosts that wait, each with the reason. Of like hosts, the first is the canary."""
    taking: dict[tuple[str, str], list[str]] = {}
    found, going = {}, set[str]()
    # Those with nothing to lose go first: each is a canary for free.
    for name, host in sorted(hosts.items(), key=lambda item: bool(item[1].at_stake())):
        reasons = [_why_wait(hosts, each, host.hours, taking.get(_likeness(each), [])) for each in host.at_stake()]
        if any(reasons) and name not in going:
            found[name] = next(filter(None, reasons))
            continue
        for release in host.brought():
            taking.setdefault(_likeness(release), []).append(name)
            going.update(release.get("hosts", []))
    # The hosts of a shared model can only switch together.
    return {name: why for name, why in found.items() if name not in going}


def _is_refused(hosts: Mapping[str, Candidate], release: Release) -> bool:
    """Say whether a like host has quarantined a release, so that no more hosts can take it."""
    entries = [quarantined(host.state, release) for host in hosts.values()]
    return any(entry and entry["hardware"] == release["hardware"] for entry in entries)


def is_under_way(hosts: Mapping[str, Candidate]) -> str:
    """Say which hosts have yet to take a release that is doing well on its canary, if any have.

    An upgrade then moves no pin, or nightlies that come faster than the canary time would keep them waiting for ever.
    """
    behind = []
    for name, host in hosts.items():
        due = [release for release in host.at_stake() if not _is_refused(hosts, release)]
        canaries = [server for release in due for _, server in _serving(hosts, release)]
        if any(each["health"] in (*WELL, Health.STARTING) and each["failures"] < 2 for each in canaries):
            behind.append(name)
    return ", ".join(behind)
