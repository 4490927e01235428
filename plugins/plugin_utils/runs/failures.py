"""Words a job's failure, with its cause and what to do."""

import dataclasses
import json

from ...module_utils.contract.jobs import JobResult
from ...module_utils.contract.release import Release
from ..planning.references import Image
from .documents import Work
from .terms import Verb


def _from_log(log: str) -> list[str]:
    from ..diagnose import diagnose

    found = diagnose(log)
    if not found.line:
        return []
    cause = [] if found.cause in found.line else [f"Cause: {found.cause}"]
    return [f"Log: {found.line}", *cause, f"Fix: {found.advice}"]


def _stable_advice(release: Release) -> list[str]:
    """Say how to use the stable image in place of a nightly."""
    name = release["image"]["name"]
    if not name or "made_of" in release["image"] or "nightly" not in (image := Image.parse(name)).tag:
        return []
    stable = dataclasses.replace(image, tag="latest").key
    override = f"{{{json.dumps(release['name'])}: {{image: {json.dumps(stable)}}}}}"
    return [f"This is a nightly image. To use the stable one, give the host:\n  sparkfleet_overrides: {override}"]


def explain(result: JobResult, work: Work) -> str:
    model = result.get("model")
    lines = [f"{model}: {result['error']}" if model else result["error"]]
    lines += _from_log(result.get("log") or "")
    if result.get("restore_error"):
        lines.append(f"The last good release did not come back either: {result['restore_error']}")
    elif result.get("restored"):
        lines.append(f"The last good release of {', '.join(result['restored'])} is back, and verified.")
    if result.get("quarantined"):
        lines.append(f"Release {result['release']} is quarantined; `sparkfleet logs --failed` shows its log.")
    if model and work["changes"].get(model) == Verb.NEW:
        lines += _stable_advice(next(release for release in work["releases"] if release["name"] == model))
    return "\n".join(lines)
