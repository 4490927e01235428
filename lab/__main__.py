"""python -m lab: what the Makefile's lab targets run."""

import argparse
import subprocess
import sys
from pathlib import Path

import docker
import yaml

from . import apt, fleet, systems
from .common import ROOT, LabError, say
from .systems import CURRENT, OLDER, System


def demo(engine: str, system: System) -> int:
    fleet.up(["cpu"] * (1 if engine == "vllm" else 2), engine, system=system)
    programs, inventory = Path(sys.executable).parent, ["-i", str(fleet.INVENTORY)]
    if status := subprocess.call([programs / "ansible-playbook", *inventory, "site.yml"], cwd=ROOT):
        return status
    print("Asking: What is the capital of France?", flush=True)
    status = subprocess.call([programs / "sparkfleet", "ask", *inventory, "What is the capital of France?"], cwd=ROOT)
    say("the lab is still up, with the inventory .lab/inventory; `make lab-down` removes it")
    return status


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lab")
    parser.add_argument("command", choices=["up", "down", "demo", "wheels"])
    parser.add_argument("--engine", choices=fleet.MODELS, default="llamacpp")
    parser.add_argument(
        "--system", choices=systems.SYSTEMS, help="by default LAB_SYSTEM, or else current for demo and older for up"
    )
    parser.add_argument("--hosts", type=int, choices=range(1, 201), metavar="N", default=2)
    parser.add_argument("--gateway", action="store_true", help="add the host lab-gw")
    parser.add_argument("--cache", action="store_true", help="make lab-01 the fleet's cache")
    parser.add_argument("--monitor", action="store_true", help="run Prometheus on lab-01")
    parser.add_argument("--link", action="store_true", help="join the hosts by a second network")
    parser.add_argument(
        "--machines", nargs="+", help="in place of --hosts: each one's kind, such as cpu or current-cpu"
    )
    parser.add_argument("--variables", type=yaml.safe_load, default={}, help="further variables for all hosts, as YAML")
    options = parser.parse_args()
    try:
        if options.system:
            system = systems.named(options.system)
        else:
            system = systems.chosen(CURRENT if options.command == "demo" else OLDER)
        if options.command == "demo":
            return demo(options.engine, system)
        if options.command == "down":
            fleet.down()
        elif options.command == "wheels":
            apt.fetch_wheels(fleet.system_of("lab-01"))
        else:
            machines = (options.machines or ["cpu"] * options.hosts) + ["gateway"] * options.gateway
            fleet.up(machines, options.engine, options.variables, options.cache, options.link, options.monitor, system)
            say("up. Deploy with: .venv/bin/ansible-playbook -i .lab/inventory site.yml")
    except (LabError, docker.errors.DockerException) as error:
        say(str(error))
        return 1
    return 0


sys.exit(main())
