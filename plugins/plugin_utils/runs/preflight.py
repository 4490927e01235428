"""What would make a release fail on this host, found before anything is downloaded or stopped."""

from collections import Counter

from ...module_utils.contract.access import PROXY
from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.memory import chosen_cards, holder_label, memory_demand, memory_pools, memory_shortage
from ...module_utils.contract.state import quarantined
from ..findings import Findings
from ..planning import hardware


def check_hardware(declared: str | None, facts: Doc, findings: Findings) -> None:
    found = hardware.detect(facts["pci"])
    # cpu declines the GPU, and nvidia fits any card.
    if declared in (None, "cpu", *found) or (declared == "nvidia" and facts["pci"]):
        return
    has = " and ".join(found) if facts["pci"] else "no NVIDIA GPU"
    findings.error(f"sparkfleet_hardware is {declared}, but the host has {has}. Correct the variable, or remove it.")


def check_port(release: Doc, facts: Doc, findings: Findings) -> None:
    containers, port = facts["docker"]["containers"], release["port"]
    holder = facts["listeners"].get(str(port))
    if publisher := next((each for each in containers if port in each["ports"]), None):
        who = f"the container {publisher['name']}"
    elif holder and holder["container"] not in {each["id"] for each in containers if each["ours"]}:
        who = holder_label(holder, {each["id"]: each["name"] for each in containers})
    else:
        return
    findings.error(
        f"port {port} is held by {who}, which sparkfleet did not start and will not stop. "
        f"Stop it, or set sparkfleet_models.{release['name']}.port."
    )


def check_proxy_ports(ports: dict[str, int], facts: Doc, findings: Findings) -> None:
    for variable, port in ports.items():
        if (holder := facts["listeners"].get(str(port))) and holder.get("unit") != PROXY.unit:
            findings.error(f"port {port} is held by {holder_label(holder)}. Stop it, or change {variable}.")


def check_gpus(release: Doc, facts: Doc, findings: Findings) -> None:
    cards = (facts["driver"] or {}).get("cards", [])
    for device in release["devices"] if cards else []:
        if not chosen_cards(cards, [device]):
            have = ", ".join(f"{card['index']} ({card['name']})" for card in cards)
            findings.error(
                f"sparkfleet_models.{release['name']}.gpus names {device.split('=')[1]}, and the host has {have}."
            )


def _holders(pool: str, facts: Doc) -> list[Doc]:
    return [each for each in (facts["driver"] or {}).get("holders", []) if pool in (each["uuid"], "system")]


def check_memory(starting: list[Doc], leaving: list[Doc], facts: Doc, findings: Findings) -> None:
    """`leaving` are the servers whose memory the switch frees."""
    cards, containers = (facts["driver"] or {}).get("cards", []), facts["docker"]["containers"]
    ours, names = {each["id"] for each in containers if each["ours"]}, {each["id"]: each["name"] for each in containers}
    gained: Counter[str] = Counter()
    for server in leaving:
        pools = memory_pools(server["release"], cards, facts["memory"])
        for uuid, planned in memory_demand(server["release"], pools).items():
            held = sum(each["bytes"] for each in _holders(uuid, facts) if each["container"] == server["container"])
            gained[uuid] += max(planned, held)
    for release in starting:
        pools = memory_pools(release, cards, facts["memory"])
        for pool, (uuid, needed) in zip(pools, memory_demand(release, pools).items(), strict=True):
            free = min(pool["free"] + gained[uuid], pool["total"])
            gained[uuid] -= needed
            if needed > free:
                holders = _holders(uuid, facts) or (facts["largest"] if uuid == "system" else [])
                others = [each for each in holders if each["container"] not in ours]
                findings.about(findings.host, release["name"]).error(
                    f"it {memory_shortage(needed, free, others, names)}. sparkfleet stops only its own servers: "
                    "free the memory, or lower args.gpu-memory-utilization."
                )


def check_quarantine(release: Doc, states: dict[str, Doc], findings: Findings) -> None:
    """`states` are the records of every host that has been looked at."""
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
