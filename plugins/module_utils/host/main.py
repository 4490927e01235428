"""sparkfleet-host: what the units run, and what an operator on the host can ask.

A command loads only what it needs. It loads all of that at once, too: an upgrade replaces this program's files under
the commands that are running, so no module of a service or a job may import later.
"""

from __future__ import annotations

import argparse
import json
import os
import sys

from ..contract import paths
from ..contract.errors import HostError
from ..contract.jobs import JobRequest, JobResult
from ..contract.operations import JOBS
from ..contract.words import Say
from .base import jobs, system
from .handlers import load

# The commands that take no argument, with their handlers and help.
_PLAIN_COMMANDS = {
    "door": ("serving.summary.build_door", "list the admitted servers for the proxy"),
    "recover": ("serving.upkeep.recover", "close an interrupted switch"),
    "drain": ("serving.upkeep.drain", "let open requests end before Docker or the host stops"),
    "undrain": ("serving.upkeep.undrain", "take requests again"),
    "care": ("serving.caretaker.serve", "look after the host between runs"),
    "cache": ("fetching.cache.serve", "serve images and weights to the fleet"),
    "link": ("serving.link.serve", "set up the link, and tell this host's state over it"),
    "metrics": ("measuring.metrics.serve", "answer Prometheus"),
}


def _job(name: str) -> jobs.Job:
    handler: jobs.Job = load(JOBS[name].handler)

    def after_other_downloads(request: JobRequest, say: Say) -> JobResult:
        """Wait for a download that a lost run has left going. The job then finds that work done."""
        say("waiting for an earlier download to finish")
        with system.exclusive("stage"):
            return handler(request, say)

    return after_other_downloads if JOBS[name].stages else handler


def _print_key(model: str) -> None:
    servers = load("serving.server.last_good")(load("serving.linux.LOCAL"))
    if model not in servers:
        raise HostError(f"no model {model} here; this host has {', '.join(servers) or 'none'}")
    print(servers[model].key)


def _answer_call(name: str) -> None:
    """Answer a call as the Ansible module would, from standard input to one line of JSON."""
    print(paths.CALL_BEGINS, flush=True)
    try:
        result = {"reply": json.dumps(load("calls.answer")(name, json.load(sys.stdin)))}
    except (HostError, OSError) as error:
        result = {"msg": str(error)}
    print(json.dumps(result), flush=True)


def _dispatch(options: argparse.Namespace, version: str) -> int:
    if options.command == "serve":
        return int(load("serving.supervisors.main")(options.slug))
    if options.command == "job":
        jobs.execute(_job(options.name), options.id)
    elif options.command == "call":
        if options.version != version or os.geteuid() != 0:
            raise HostError("a call is only for root, and for a controller of this version")
        _answer_call(options.name)
    elif options.command == "guard":
        load("serving.guard.main")(options.floor_mib << 20)
    elif options.command in ("dispatch", "carry"):
        load("dispatching.service.main")(options.pools, options.folder, options.usage)
    elif options.command == "share":
        load("fetching.sharing.serve")(options.folder, options.port)
    elif options.command == "key":
        _print_key(options.model)
    else:
        load(_PLAIN_COMMANDS[options.command][0])()
    return 0


def main(version: str) -> int:
    """Run a command. `version` is the hash of the program's file."""
    parser = argparse.ArgumentParser(prog="sparkfleet-host")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("key", help="print a model's API key").add_argument("model")
    commands.add_parser("serve", help="supervise one server (for its unit)").add_argument("slug")
    commands.add_parser("guard", help="watch memory (for its unit)").add_argument("floor_mib", type=int)
    # An earlier sparkfleet's unit calls it `carry`, with one argument, and can write only to /tmp.
    dispatch = commands.add_parser("dispatch", aliases=["carry"], help="pass clients' requests on (for its unit)")
    dispatch.add_argument("pools")
    dispatch.add_argument("folder", nargs="?", default="/etc/sparkfleet/proxy")
    dispatch.add_argument("usage", nargs="?", default="/tmp")
    for name, (_, purpose) in _PLAIN_COMMANDS.items():
        commands.add_parser(name, help=f"{purpose} (for its unit)")
    share = commands.add_parser("share", help="serve images to other hosts during a run (for its unit)")
    share.add_argument("folder")
    share.add_argument("port", type=int)
    job = commands.add_parser("job", help="run a job that the controller has sent")
    job.add_argument("name", choices=JOBS)
    job.add_argument("id")
    call = commands.add_parser("call", help="answer a call of the controller")
    call.add_argument("name")
    call.add_argument("version")
    try:
        return _dispatch(parser.parse_args(), version)
    except PermissionError:
        print("sparkfleet-host: run this with sudo", file=sys.stderr)
    except HostError as error:
        print(f"sparkfleet-host: {error}", file=sys.stderr)
    return 1
