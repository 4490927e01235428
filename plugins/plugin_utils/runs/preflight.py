"""What would make a release fail on this host, found before anything is downloaded or stopped."""

from collections import Counter

from ...module_utils.contract.access import PROXY
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.memory import (
    SYSTEM_POOL,
    Card,
    Holder,
    chosen_cards,
    holder_label,
    memory_demand,
    memory_pools,
    memory_shortage,
)
from ...module_utils.contract.release import Release, host_paths, is_on_demand
from ...module_utils.contract.state import HostState, ServerSurvey, quarantined
from ..findings import Findings
from ..planning import hardware


def cards(facts: Facts) -> list[Card]:
    """List the GPUs that the host's driver shows."""
    return facts["driver"]["cards"] if facts["driver"] else []


def check_hardware(declared: str | None, facts: Facts, findings: Findings) -> None:
    found = hardware.detect(facts["pci"])
    # cpu declines the GPU, and nvidia fits any card.
    if declared in (None, "cpu", *found) or (declared == "nvidia" and facts["pci"]):
        return
    has = " and ".join(found) if facts["pci"] else "no NVIDIA GPU"
    findings.error(f"sparkfleet_hardware is {declared}, but the host has {has}. Correct the variable, or remove it.")


def check_port(model: str, port: int, facts: Facts, findings: Findings) -> None:
    containers = facts["docker"]["containers"]
    holder = facts["listeners"].get(str(port))
    if publisher := next((each for each in containers if port in each["ports"]), None):
        who = f"the container {publisher['name']}"
    elif holder and holder["container"] not in {each["id"] for each in containers if each["ours"]}:
        who = holder_label(holder, {each["id"]: each["name"] for each in containers})
    else:
        return
    findings.error(
        f"port {port} is held by {who}, which sparkfleet did not start and will not stop. "
        f"Stop it, or set sparkfleet_models.{model}.port."
    )


def check_proxy_ports(ports: dict[str, int], facts: Facts, findings: Findings) -> None:
    for variable, port in ports.items():
        if (holder := facts["listeners"].get(str(port))) and holder.get("unit") != PROXY.unit:
            findings.error(f"port {port} is held by {holder_label(holder)}. Stop it, or change {variable}.")


def check_gpus(release: Release, facts: Facts, findings: Findings) -> None:
    """Refuse a GPU that the host lacks. Before it has a driver, the rehearsal finds that."""
    present = cards(facts)
    for device in release["devices"]:
        if present and not chosen_cards(present, [device]):
            have = ", ".join(f"{card['index']} ({card['name']})" for card in present)
            findings.error(
                f"sparkfleet_models.{release['name']}.gpus names {device.split('=')[1]}, and the host has {have}."
            )


def check_paths(release: Release, facts: Facts, findings: Findings) -> None:
    for path in host_paths(release):
        if path in facts["missing_paths"]:
            key = "model is" if path == release["weights"].get("path") else "mounts has"
            findings.error(f"{key} {path}, which is not on the host. Copy it there, or correct the path.")


def _gpu_holders(pool: str, facts: Facts) -> list[Holder]:
    """List the GPU's processes that draw on a pool. With unified memory, that is all of them."""
    holders = facts["driver"]["holders"] if facts["driver"] else []
    return [each for each in holders if pool in (each["uuid"], SYSTEM_POOL)]


def _freed(leaving: list[ServerSurvey], facts: Facts) -> Counter[str]:
    """Count the bytes that each pool gets back when these servers stop."""
    freed: Counter[str] = Counter()
    for server in leaving:
        pools = memory_pools(server["release"], cards(facts), facts["memory"])
        for uuid, planned in memory_demand(server["release"], pools).items():
            held = sum(each["bytes"] for each in _gpu_holders(uuid, facts) if each["container"] == server["container"])
            freed[uuid] += max(planned, held)
    return freed


def _shortage(pool: str, needed: int, free: int, facts: Facts) -> str:
    """Say how much memory is lacking, and who but our own servers holds it."""
    holders, containers = _gpu_holders(pool, facts), facts["docker"]["containers"]
    if not holders and pool == SYSTEM_POOL:
        holders = facts["largest"]
    ours = {each["id"] for each in containers if each["ours"]}
    others = [each for each in holders if each["container"] not in ours]
    return memory_shortage(needed, free, others, {each["id"]: each["name"] for each in containers})


def check_memory(starting: list[Release], leaving: list[ServerSurvey], facts: Facts, findings: Findings) -> None:
    """Refuse a release for which there is too little memory, even once the `leaving` servers have stopped."""
    gained = _freed(leaving, facts)
    for release in sorted(starting, key=is_on_demand):
        pools = memory_pools(release, cards(facts), facts["memory"])
        for pool, (uuid, needed) in zip(pools, memory_demand(release, pools).items(), strict=True):
            free = min(pool["free"] + gained[uuid], pool["total"])
            # One on demand is stopped again before the next starts.
            gained[uuid] -= 0 if is_on_demand(release) else needed
            if needed > free:
                findings.about(findings.host, release["name"]).error(
                    f"it {_shortage(uuid, needed, free, facts)}. sparkfleet stops only its own servers: "
                    "free the memory, or lower args.gpu-memory-utilization."
                )


def check_quarantine(release: Release, states: dict[str, HostState], findings: Findings) -> None:
    """Refuse a release that any of these hosts has quarantined on the same hardware."""
    for host, state in states.items():
        entry = quarantined(state, release)
        if entry and entry["hardware"] == release["hardware"]:
            findings.error(
                f"release {release['id']} is quarantined: on {host} at {entry['at']}, {entry['why']}. "
                "Change the model's settings, or try it again with -e sparkfleet_retry=true. "
                "`sparkfleet logs --failed` shows its log.",
                final=True,
            )
            return
