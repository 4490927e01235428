"""Requests and results of the jobs that update a host's system and take it through a reboot."""

from __future__ import annotations

from typing import TypedDict

from .jobs import JobRequest, JobResult


class Boot(TypedDict):
    """The boot that a host is about to make."""

    # The kernel that it is to run, or nothing if its boot loader is not known.
    kernel: str
    # The id of the boot that it leaves.
    leaves: str


class AptSecrets(TypedDict):
    # The environment that names a proxy, which can hold its password.
    proxy: dict[str, str]


class MaintenanceRequest(JobRequest):
    # Whether its GPU has to work.
    has_gpu: bool
    secrets: AptSecrets
    # sparkfleet's services that were running, and so have to come back.
    units: list[str]
    # None until the boot is prepared.
    boot: Boot | None


class UpdatesResult(JobResult, total=False):
    # Whether there is anything to install, or an earlier update still needs its reboot.
    is_due: bool


class BootResult(JobResult, total=False):
    boot: Boot
