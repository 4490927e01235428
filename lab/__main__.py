"""python -m lab: what the Makefile's lab targets run."""

import argparse
import subprocess
import sys
from pathlib import Path

import docker
import yaml

from . import fleet
from .common import ROOT, LabError, say


def demo(engine: str) -> int:
    fleet.up(["cpu"] * (1 if engine == "vllm" else 2), engine)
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
    parser.add_argument("--hosts", type=int, choices=range(1, 201), metavar="N", default=2)
    parser.add_argument("--gateway", action="store_true", help="add the host lab-gw")
    parser.add_argument("--cache", action="store_true", help="make lab-01 the fleet's cache")
    parser.add_argument("--monitor", action="store_true", help="run Prometheus on lab-01")
    parser.add_argument("--link", action="store_true", help="join the hosts by a second network")
    parser.add_argument("--machines", nargs="+", help="one kind of machine for each host, in place of --hosts")
    parser.add_argument("--variables", type=yaml.safe_load, default={}, help="further variables for all hosts, as YAML")
    options = parser.parse_args()
    try:
        if options.command == "demo":
            return demo(options.engine)
        if options.command == "down":
            fleet.down()
        elif options.command == "wheels":
            fleet.fetch_wheels()
        else:
            machines = (options.machines or ["cpu"] * options.hosts) + ["gateway"] * options.gateway
            fleet.up(machines, options.engine, options.variables, options.cache, options.link, options.monitor)
            say("up. Deploy with: .venv/bin/ansible-playbook -i .lab/inventory site.yml")
    except (LabError, docker.errors.DockerException) as error:
        say(str(error))
        return 1
    return 0


sys.exit(main())
