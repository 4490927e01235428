"""Finds the names that clients are about to lose: by a stop, or by a change to the inventory."""

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.state import WELL
from ..access import network
from ..findings import Findings
from ..planning.plans import FleetPlan
from . import work
from .state import Run
from .turn import healthy


def _stopping(run: Run) -> set[str]:
    """Name the healthy models on the run's own hosts. A worker's rank counts, as its model ends with it."""
    if run.fleet["options"].get("model"):
        return set()  # its next request starts it again
    servers = [each for host in run.fleet["hosts"] for each in run.servers(host).items()]
    return {model for model, server in servers if server["health"] in WELL}


def bystanders(run: Run) -> list[str]:
    """Name the hosts outside --limit that are to serve a model which a stop takes down."""
    models = _stopping(run)
    wanting = [host for host, wanted in run.fleet["wants"].items() if models.intersection(wanted)]
    return [host for host in wanting if host not in run.fleet["hosts"]]


def of_stop(run: Run) -> str:
    """Say which models a stop leaves with no healthy replica, if any."""
    stopped, left = set(run.fleet["hosts"]), set()
    for host in bystanders(run):
        servers = run.servers(host)
        left |= {model for model in healthy(servers) if stopped.isdisjoint(servers[model]["release"].get("hosts", []))}
    if lost := sorted(_stopping(run) - left):
        return f"this stops the last healthy replica of {', '.join(lost)}, so its clients get no answer"
    return ""


def warn_of_vanishing_names(plan: FleetPlan, fleet: dict[str, Facts], findings: Findings) -> None:
    """Warn of each name that a host answers to now, and that the inventory gives to no host."""
    planned = {name for each in network.describe(plan).values() for name in each["names"]}
    for host, facts in fleet.items():
        for server in network.offered(facts["servers"]).values():
            names = [server["release"]["name"], *server["release"]["aliases"]]
            if not work.pause(facts["state"]) and (gone := [name for name in names if name not in planned]):
                findings.about(host).warn(
                    f"no host will answer to {', '.join(gone)} after a deploy. "
                    "If clients still ask for that, put it in a model's aliases."
                )
