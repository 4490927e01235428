"""One table of the fleet's state, and each problem with its fix. It changes nothing."""

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.memory import holder_label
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


def _row(host: HostPlan, facts: Doc) -> list[str]:
    gpu, memory = facts["driver"] or {"cards": [], "holders": []}, facts["memory"]
    cards, names = gpu["cards"], {each["id"]: each["name"] for each in facts["docker"]["containers"]}
    current = cards[0]["driver"] if cards else ""
    pools = [(card["free"], card["total"]) for card in cards if card["total"]] or [
        (memory["MemAvailable"], memory["MemTotal"])
    ]

    def who(holder: Doc) -> str:
        return names.get(holder["container"]) or holder_label(holder)

    return [
        host.name,
        "\n".join(card["name"] for card in cards) or (host.hardware if facts["pci"] else "none"),
        current or ("NOT WORKING" if facts["pci"] else ""),
        driver.newest_cuda(current),
        container_toolkit.installed(facts),
        facts["docker"]["version"] or "none",
        size(min(facts["free"], facts["docker"]["free"])),
        "\n".join(f"{size(free)} of {size(total)}" for free, total in pools),
        "\n".join(f"{card['celsius']} C" for card in cards if card["celsius"] is not None),
        "\n".join(f"{who(holder)} {size(holder['bytes'])}" for holder in gpu["holders"]),
        "\n".join(f"{port} {who(holder)}" for port, holder in facts["listeners"].items()),
    ]


def _examine(host: HostPlan, facts: Doc, plan: FleetPlan, findings: Findings) -> None:
    here = work.situation(host, facts, plan.folder, findings, network.describe(plan))
    pinned = [plan.lock.images.get(model.image.key, {}).get(here.architecture) for model in host.models.values()]
    here.cuda = max((pin.cuda for pin in pinned if pin), key=version, default="")
    for service in [name for name in here.services if not facts["access"]["bundles"][name]["intact"]]:
        findings.warn(f"its {service} is stopped, or its files are not as sparkfleet wrote them. Run site.yml.")
    managed = [model for model in host.models.values() if model.engine.is_managed]
    only_access = (here.services or host.models) and not (managed or host.settings.hardware)
    for role, steps in roles.decide(here, [] if only_access else roles.EXAMINED).items():
        findings.warn(f"{roles.explain(role, steps)}. Run site.yml.")
    container_toolkit.warn_of_reloads(here)
    for model in managed:
        preflight.check_port({"name": model.name, "port": model.port}, facts, findings.about(host.name, model.name))
    for name, server in facts["servers"].items():
        if server["health"] in ("down", "unresponsive") and not facts["state"]["stopped"]:
            findings.about(host.name, name).error(
                f"it is {server['health']}. Read `sparkfleet logs`; site.yml restarts it."
            )
    for note in report.server_notes(facts):
        findings.warn(note)
    if (free := min(facts["free"], facts["docker"]["free"])) < LOW_DISK:
        findings.warn(
            f"{size(free)} of disk is free, which is little for another image and model. Run `sparkfleet prune`."
        )
    for card in (facts["driver"] or {}).get("cards", []):
        if (card["celsius"] or 0) >= HOT_CELSIUS:
            findings.warn(
                f"GPU {card['index']} is at {card['celsius']} C. Check its airflow, or set sparkfleet_gpu_max_mhz."
            )


def render(plan: FleetPlan, fleet: dict[str, Doc], findings: Findings) -> str:
    for name, facts in fleet.items():
        _examine(plan.hosts[name], facts, plan, findings.about(name))
        twins = [
            other
            for other, theirs in fleet.items()
            if theirs["boot"] != facts["boot"] and set(theirs["ssh_keys"]) & set(facts["ssh_keys"])
        ]
        if twins:
            findings.about(name).warn(
                f"it shares its SSH host key with {', '.join(twins)}, as early factory images do. Run "
                "`sudo rm /etc/ssh/ssh_host_* && sudo ssh-keygen -A && sudo systemctl restart ssh`, "
                "and update known_hosts."
            )
    rows = [_row(plan.hosts[name], facts) for name, facts in fleet.items()]
    return f"{table(HEADINGS, rows)}\n\n{findings.text() or 'No problems found.'}"
