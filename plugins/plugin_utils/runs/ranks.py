"""What a run has to mind for hosts that share a model."""

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.release import is_worker
from ..findings import Findings


def as_worker(releases: list[Doc]) -> set[str]:
    return {each["name"] for each in releases if is_worker(each)}


def _touched(own: Doc, survey: Doc, verbs: tuple[str, ...]) -> list[Doc]:
    releases = [*own.get("releases", []), *(each["release"] for each in survey.get("servers", {}).values())]
    return [each for each in releases if own.get("changes", {}).get(each["name"]) in verbs]


def partners(host: str, own: Doc, survey: Doc) -> set[str]:
    """The hosts that have to switch at the same time as this one, if they switch at all."""
    touched = _touched(own, survey, ("new", "changed", "removed", "repaired", "checked"))
    return {name for release in touched for name in release.get("hosts", [])} - {host}


def require_partners(work: dict[str, Doc], findings: Findings) -> None:
    """`work` is of the hosts that the run has reached."""
    for host, own in work.items():
        for release in _touched(own, {}, ("new", "changed")):
            for other in release.get("hosts", []):
                if other not in work or work[other]["paused"]:
                    why = f"is {work[other]['paused']}" if other in work else "is not in this run"
                    findings.about(host, release["name"]).error(
                        f"it shares this model with {other}, which {why}. They can only switch together."
                    )
