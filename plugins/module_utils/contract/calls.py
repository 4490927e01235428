"""Requests and replies of the short calls that lock a host, follow a job, or read something for the user."""

from __future__ import annotations

from typing import TypedDict

from .jobs import JobStatus
from .state import LockHolder, Owner, Survey
from .words import FreeForm


class Nothing(TypedDict):
    pass


class LeaseRequest(TypedDict):
    owner: Owner
    # For how long.
    seconds: float


class LockRequest(LeaseRequest):
    # A dead run whose lock may be taken over, or nothing.
    abandoned: str


class LockReply(TypedDict):
    # None if the lock is now the owner's.
    holder: LockHolder | None
    survey: Survey


class RenewReply(TypedDict):
    # Whether the owner still had the lock.
    held: bool


class UnlockRequest(TypedDict):
    # With None, whoever holds it.
    run: str | None


class _EveryPoll(LeaseRequest):
    id: str
    # The job's name.
    name: str
    # Seconds to wait for its result.
    wait: float


class Poll(_EveryPoll, total=False):
    """Asks how a job is doing. With its `request`, and apart from that its `secrets`, it also starts the job."""

    request: FreeForm
    secrets: FreeForm


class PollReply(JobStatus, total=False):
    # With the result of a job that ends with one.
    survey: Survey


class DaemonJsonRequest(TypedDict):
    # The settings that Docker is to have.
    wanted: FreeForm
