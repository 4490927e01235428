"""One table of the fleet's state, and each problem with its fix. It changes nothing."""

from typing import NamedTuple

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.memory import Holder, holder_label
from ...module_utils.contract.units import GIB, size
from ...module_utils.contract.words import FreeForm
from ..access import network
from ..findings import Findings
from ..planning.fleet import FleetPlan, HostPlan
from ..prepare import container_toolkit, driver, roles
from ..prepare.common import version
from ..tables import table
from . import advice, outcome, preflight, report, status_view, work
from .advice import Advice
from .documents import Loss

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
    pinned = [plan.lock.images.get(model.base_key, {}).get(architecture) for model in host.models.values()]
    return max((pin.cuda for pin in pinned if pin), key=version, default="")


def _examine_setup(host: HostPlan, facts: Facts, plan: FleetPlan, findings: Findings) -> None:
    here = work.situation(host, facts, plan.folder, findings, network.describe(plan))
    here.cuda = _newest_pinned_cuda(host, plan, here.architecture)
    for service in here.services:
        if (
            not facts["access"]["bundles"][service]["intact"]
            and advice.STOPPED not in advice.services(host, facts).values()
        ):
            findings.warn(f"its {service} is not set up, or its files are not as sparkfleet wrote them. Run site.yml.")
    managed = [model for model in host.models.values() if model.engine.is_managed]
    only_access = (here.services or host.models) and not (managed or host.settings.hardware)
    for role, steps in roles.decide(here, [] if only_access else roles.EXAMINED).items():
        findings.warn(f"{roles.explain(role, steps)}. Run site.yml.")
    container_toolkit.warn_of_reloads(here)
    for model in managed:
        preflight.check_port(model.name, model.port, facts, findings.about(host.name, model.name))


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


class Examination(NamedTuple):
    # Each host's cells, by heading.
    hosts: dict[str, dict[str, str]]
    troubles: dict[str, list[Advice]]

    @property
    def has_faults(self) -> bool:
        return any(each["is_fault"] for found in self.troubles.values() for each in found)


def examine(plan: FleetPlan, fleet: dict[str, Facts], losses: dict[str, Loss], findings: Findings) -> Examination:
    troubles = {name: [advice.of_loss(name, loss)] for name, loss in losses.items()}
    for name, facts in fleet.items():
        about = findings.about(name)
        _examine_setup(plan.hosts[name], facts, plan, about)
        _examine_machine(facts, fleet, about)
        for note in report.server_notes(facts) + facts["damage"]:
            about.warn(note)
        troubles[name] = advice.of_host(plan.hosts[name], facts)
    rows = {name: dict(zip(HEADINGS, _row(plan.hosts[name], facts), strict=True)) for name, facts in fleet.items()}
    return Examination(rows, troubles)


def render(found: Examination, findings: Findings) -> str:
    grid = table(HEADINGS, [list(cells.values()) for cells in found.hosts.values()])
    problems = "\n\n".join(filter(None, [findings.text(), status_view.advised(found.troubles)]))
    return f"{grid}\n\n{problems or 'No problems found.'}"


def document(found: Examination, findings: Findings) -> FreeForm:
    hosts: FreeForm = {name: {"advice": troubles} for name, troubles in found.troubles.items()}
    for name, cells in found.hosts.items():
        hosts[name] |= {heading.lower().replace(" ", "_"): cells[heading] for heading in HEADINGS[1:]}
    return {"ok": not (found.has_faults or findings.failed), "hosts": hosts, "findings": outcome.listed(findings)}
