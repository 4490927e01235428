"""What a run has to mind for hosts that share a model."""

from ...module_utils.contract.release import Release, is_worker
from ...module_utils.contract.state import ServerSurvey
from ..findings import Findings
from .documents import Work
from .state import Run
from .terms import BRINGS, STARTS, Verb


def as_worker(releases: list[Release]) -> set[str]:
    """Name the models of which these releases run only a worker's rank."""
    return {release["name"] for release in releases if is_worker(release)}


def partners(host: str, own: Work, servers: dict[str, ServerSurvey]) -> set[str]:
    """Name the hosts that have to switch at the same time as this one, if they switch at all."""
    releases = [*own["releases"], *(server["release"] for server in servers.values())]
    touched = [each for each in releases if own["changes"].get(each["name"]) in (*STARTS, Verb.REMOVED, Verb.CHECKED)]
    return {name for release in touched for name in release.get("hosts", [])} - {host}


def dropped_partners(run: Run, host: str) -> list[str]:
    """Name the partners that will not switch, because their turn or their hook has failed."""
    others = partners(host, run.work[host], run.servers(host))
    return sorted(other for other in others if other in run.failures or other in run.open_hooks)


def require_partners(work: dict[str, Work], findings: Findings) -> None:
    """Refuse a new release of a shared model unless all its hosts can switch. `work` is of those that answered."""
    for host, own in work.items():
        new = [release for release in own["releases"] if own["changes"].get(release["name"]) in BRINGS]
        for release in new:
            for other in release.get("hosts", []):
                hindrance = work[other]["paused"] if other in work else "not in this run"
                if hindrance:
                    findings.about(host, release["name"]).error(
                        f"it shares this model with {other}, which is {hindrance}. They can only switch together."
                    )
