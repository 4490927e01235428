"""Fetches a model's files, and lays them out as the engine wants them."""

from __future__ import annotations

import os
from pathlib import Path

from ...contract.errors import HostError
from ...contract.fetching import FetchRequest
from ...contract.jobs import JobResult
from ...contract.release import host_paths
from ...contract.words import Say
from ...download import model
from ...download.sources import Reporter
from . import layout


def fetch(request: FetchRequest, say: Say) -> JobResult:
    """Bring every release's weights to the host."""
    os.environ.update(request["proxy"])
    reporter = Reporter(say)
    missing = [release for release in request["releases"] if not layout.present(release)]
    for release in missing:
        data_dir = release["data_dir"]
        for path in host_paths(release):
            if not Path(path).exists():
                raise HostError(f"{release['name']}: {path} is not on the host")
        for weights in layout.lacking(release):
            model.copy(weights, Path(data_dir, "blobs"), request, reporter)
            layout.lay_out(data_dir, weights)
    return JobResult(changed=bool(missing), warnings=reporter.warnings)
