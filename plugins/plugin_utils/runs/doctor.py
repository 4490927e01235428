"""One table of the fleet's state, and each problem with its fix. It changes nothing."""

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.memory import Holder, holder_label
from ...module_utils.contract.state import Health
from ...module_utils.contract.units import GIB, size
from ..access import network
from ..findings import Findings
from ..planning.fleet import FleetPlan, HostPlan
from ..prepare import container_toolkit, driver, roles
from ..prepare.common import version
from ..tables import table
from . import preflight, report, work

HEADINGS = [
    "Host",
    "GPU",
    "Driver",
    "CUDA",
    "Toolkit",
    "Docker",
    "Disk free",
    "Memory free",
    "Temp",
    "On the GPU",
    "Ports",
]
LOW_DISK = 50 * GIB
HOT_CELSIUS = 87


def _free_disk(facts: Facts) -> int:
    return min(facts["free"], facts["docker"]["free"])


def _gpu_cells(host: HostPlan, facts: Facts) -> list[str]:
    """Fill the columns GPU, Driver and CUDA."""
    if cards := preflight.cards(facts):
        loaded = cards[0]["driver"]
        return ["\n".join(card["name"] for card in cards), loaded, driver.newest_cuda(loaded)]
    return [host.hardware, "NOT WORKING", ""] if facts["pci"] else ["none", "", ""]


def _free_memory(facts: Facts) -> str:
    pools = [(card["free"] or 0, card["total"]) for card in preflight.cards(facts) if card["total"]]
    pools = pools or [(facts["memory"]["MemAvailable"], facts["memory"]["MemTotal"])]
    return "\n".join(f"{size(free)} of {size(total)}" for free, total in pools)


def _row(host: HostPlan, facts: Facts) -> list[str]:
    names = {each["id"]: each["name"] for each in facts["docker"]["containers"]}
    on_gpu = facts["driver"]["holders"] if facts["driver"] else []

    def who(holder: Holder) -> str:
        return names.get(holder["container"]) or holder_label(holder)

    return [
        host.name,
        *_gpu_cells(host, facts),
        container_toolkit.installed(facts),
        facts["docker"]["version"] or "none",
        size(_free_disk(facts)),
        _free_memory(facts),
        "\n".join(f"{card['celsius']} C" for card in preflight.cards(facts) if card["celsius"] is not None),
        "\n".join(f"{who(holder)} {size(holder['bytes'])}" for holder in on_gpu),
        "\n".join(f"{port} {who(holder)}" for port, holder in facts["listeners"].items()),
    ]


def _newest_pinned_cuda(host: HostPlan, plan: FleetPlan, architecture: str) -> str:
    pinned = [plan.lock.images.get(model.image.key, {}).get(architecture) for model in host.models.values()]
    return max((pin.cuda for pin in pinned if pin), key=version, default="")


def _examine_setup(host: HostPlan, facts: Facts, plan: FleetPlan, findings: Findings) -> None:
    here = work.situation(host, facts, plan.folder, findings, network.describe(plan))
    here.cuda = _newest_pinned_cuda(host, plan, here.architecture)
    for service in here.services:
        if not facts["access"]["bundles"][service]["intact"]:
            findings.warn(f"its {service} is stopped, or its files are not as sparkfleet wrote them. Run site.yml.")
    managed = [model for model in host.models.values() if model.engine.is_managed]
    only_access = (here.services or host.models) and not (managed or host.settings.hardware)
    for role, steps in roles.decide(here, [] if only_access else roles.EXAMINED).items():
        findings.warn(f"{roles.explain(role, steps)}. Run site.yml.")
    container_toolkit.warn_of_reloads(here)
    for model in managed:
        preflight.check_port(model.name, model.port, facts, findings.about(host.name, model.name))


def _examine_servers(facts: Facts, findings: Findings) -> None:
    for model, server in facts["servers"].items():
        if server["health"] in (Health.DOWN, Health.UNRESPONSIVE) and not facts["state"]["stopped"]:
            findings.about(findings.host, model).error(
                f"it is {server['health']}. Read `sparkfleet logs`; site.yml restarts it."
            )
    for entry in facts["state"]["quarantine"].values():
        if entry.get("fell_back_to", {}).get(entry["model"]) == facts["state"]["last_good"].get(entry["model"], ""):
            findings.warn(
                f"at {entry['at']} the host went back by itself from a release of {entry['model']}: {entry['why']}."
            )
    for note in report.server_notes(facts) + facts["damage"]:
        findings.warn(note)


def _examine_machine(facts: Facts, fleet: dict[str, Facts], findings: Findings) -> None:
    if (free := _free_disk(facts)) < LOW_DISK:
        findings.warn(
            f"{size(free)} of disk is free, which is little for another image and model. Run `sparkfleet prune`."
        )
    for card in preflight.cards(facts):
        if (card["celsius"] or 0) >= HOT_CELSIUS:
            findings.warn(
                f"GPU {card['index']} is at {card['celsius']} C. Check its airflow, or set sparkfleet_gpu_max_mhz."
            )
    keys = set(facts["access"]["host_keys"])
    twins = [
        name
        for name, other in fleet.items()
        if other["boot"] != facts["boot"] and keys & set(other["access"]["host_keys"])
    ]
    if twins:
        findings.warn(
            f"it shares its SSH host key with {', '.join(twins)}, as early factory images do. Run "
            "`sudo rm /etc/ssh/ssh_host_* && sudo ssh-keygen -A && sudo systemctl restart ssh`, "
            "and update known_hosts."
        )


def render(plan: FleetPlan, fleet: dict[str, Facts], findings: Findings) -> str:
    """Examine each host, and return the table with all findings."""
    for name, facts in fleet.items():
        about = findings.about(name)
        _examine_setup(plan.hosts[name], facts, plan, about)
        _examine_servers(facts, about)
        _examine_machine(facts, fleet, about)
    rows = [_row(plan.hosts[name], facts) for name, facts in fleet.items()]
    return f"{table(HEADINGS, rows)}\n\n{findings.text() or 'No problems found.'}"
