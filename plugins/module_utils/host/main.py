"""sparkfleet-host: what the units run, and what an operator on the host can ask."""

from __future__ import annotations

import argparse
import importlib
import sys
from typing import Any

from ..contract.errors import HostError
from ..contract.legacy import Doc
from ..contract.words import Say
from .base import jobs, system

# Each job's module and function.
JOBS = {
    "pull": "fetching.images.pull",
    "rehearse": "fetching.images.rehearse",
    "weights": "fetching.weights.fetch",
    "fill": "fetching.cache.fill",
    "prove_gpu": "fetching.images.prove_gpu",
    "prove_link": "serving.link.prove",
    "pair": "access.connector.pair",
    "switch": "serving.transaction.switch",
    "bench": "measuring.benchmark.job",
    "tune": "measuring.tuning.job",
    "selftest": "measuring.selftest.job",
    **{name: f"serving.upkeep.{name}" for name in ("stop", "start", "verify", "unhold")},
    "prune": "serving.pruning.prune",
    "clear": "serving.pruning.clear",
}
STAGING = {"pull", "rehearse", "weights", "fill", "prune", "clear"}


def _load(name: str) -> Any:
    """Only what a command needs, as it is compiled at every start. All of that at once, too: an upgrade replaces this
    program's file under the commands that are running, so no module of theirs may import later."""
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(f".{module}", __package__), function)


def _job(name: str) -> jobs.Job:
    job: jobs.Job = _load(JOBS[name])

    def in_turn(request: Doc, say: Say) -> Doc:
        """A run that was lost may have left its download going. Wait for that, and then find the work done."""
        say("waiting for an earlier download to finish")
        with system.exclusive("stage"):
            return job(request, say)

    return in_turn if name in STAGING else job


def _dispatch(options: argparse.Namespace) -> int:
    if options.command == "serve":
        return int(_load("serving.supervisors.main")(options.slug))
    if options.command == "job":
        jobs.execute(_job(options.name), options.id)
    elif options.command == "guard":
        _load("serving.guard.main")(options.floor_mib << 20)
    elif options.command == "door":
        _load("serving.linux.build_door")()
    elif options.command == "carry":
        _load("access.carrier.main")(options.router)
    elif options.command in ("cache", "link", "metrics"):
        package = {"cache": "fetching", "link": "serving", "metrics": "measuring"}[options.command]
        _load(f"{package}.{options.command}.serve")()
    elif options.command == "recover":
        _load("serving.upkeep.recover")()
    else:
        servers = _load("serving.server.last_good")(_load("serving.linux.LOCAL"))
        if options.model not in servers:
            raise HostError(f"no model {options.model} here; this host has {', '.join(servers) or 'none'}")
        print(servers[options.model].key)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="sparkfleet-host")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("key", help="print a model's API key").add_argument("model")
    commands.add_parser("serve", help="supervise one server (for its unit)").add_argument("slug")
    commands.add_parser("guard", help="watch memory (for its unit)").add_argument("floor_mib", type=int)
    commands.add_parser("recover", help="close an interrupted switch (for its unit)")
    commands.add_parser("door", help="list the admitted servers for the proxy (for its unit)")
    commands.add_parser("carry", help="pass large requests on (for its unit)").add_argument("router")
    commands.add_parser("cache", help="serve images and weights to the fleet (for its unit)")
    commands.add_parser("link", help="set up the link, and tell this host's state over it (for its unit)")
    commands.add_parser("metrics", help="answer Prometheus (for its unit)")
    job = commands.add_parser("job", help="run a job that the controller has sent")
    job.add_argument("name", choices=JOBS)
    job.add_argument("id")
    try:
        return _dispatch(parser.parse_args())
    except PermissionError:
        print("sparkfleet-host: run this with sudo", file=sys.stderr)
    except HostError as error:
        print(f"sparkfleet-host: {error}", file=sys.stderr)
    return 1
