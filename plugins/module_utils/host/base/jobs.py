"""Long work runs under systemd, so that it finishes whatever happens to the controller. This starts and follows it."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from ...contract import paths
from ...contract.errors import HostError
from ...contract.jobs import JobResult, JobStatus
from ...contract.words import Say
from . import system

# Takes the job's request, whose type is the operation's own.
Job = Callable[[Any, Say], JobResult]
_FOLLOWED = paths.RUN / "jobs" / "followed"


def _file(job_id: str, kind: str) -> Path:
    return paths.RUN / "jobs" / f"{job_id}.{kind}"


def _unit(job_id: str) -> str:
    return f"sparkfleet-job-{job_id}.service"


def _status(job_id: str) -> JobStatus:
    return cast(JobStatus, system.load(_file(job_id, "status")))


def start(job_id: str, name: str, request: Mapping[str, object]) -> None:
    if _file(job_id, "status").exists():
        return  # the controller asked again after a lost connection
    if not Path(paths.PROGRAM).exists():
        raise HostError("sparkfleet is not installed on this host. Run site.yml with no tags first.")
    for old in (paths.RUN / "jobs").glob("*.status"):
        if time.time() - old.stat().st_mtime > 86400:
            old.unlink()
    system.save(_file(job_id, "request"), request)
    system.save(_file(job_id, "status"), {"progress": ""})
    # A job that is killed runs again, and a switch then begins by closing its open attempt.
    options = ["--quiet", "--collect", f"--unit={_unit(job_id)}", "--property=Restart=on-failure"]
    system.run("systemd-run", *options, f"--description=sparkfleet {name}", paths.PROGRAM, "job", name, job_id)


def follow(job_id: str, seconds: float) -> JobStatus:
    """Wait for the job's `result`, or return after some seconds its `progress`."""
    deadline = time.monotonic() + seconds
    if _FOLLOWED.parent.exists():
        _FOLLOWED.touch()
    while "result" not in (status := _status(job_id)):
        if not status:
            raise HostError("the host restarted in the middle of the work; it recovers by itself")
        if time.monotonic() > deadline:
            if not system.is_active(_unit(job_id)) and "result" not in _status(job_id):
                raise HostError(f"the job was stopped; see journalctl -u {_unit(job_id)}")
            return status
        time.sleep(0.015)
    return status


def seconds_unfollowed() -> float:
    return time.time() - _FOLLOWED.stat().st_mtime if _FOLLOWED.exists() else 0


def execute(job: Job, job_id: str) -> None:
    said = [""]

    def say(progress: str) -> None:
        if progress != said[0]:
            said[0] = progress
            system.save(_file(job_id, "status"), {"progress": progress})

    try:
        result = job(system.load(_file(job_id, "request")), say)
    except HostError as error:
        result = {"error": str(error), "log": error.log}
    except Exception as error:
        traceback.print_exc()
        result = {"error": f"{type(error).__name__}: {error}; see journalctl -u {_unit(job_id)}"}
    system.save(_file(job_id, "status"), {"result": result})
    _file(job_id, "request").unlink()
