"""A connector's program, user and unit, and a relay's account."""

import hashlib
import os
from collections.abc import Collection
from typing import TypedDict

from ...module_utils.contract import access
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.services import UNITS
from .. import kit
from ..planning.schema import Tokios
from .common import Situation
from .record import Role
from .steps import Steps

UNIT = access.CONNECTOR.unit
UNIT_FILE, TOKIOS, DROP_IN = FILES = [f"{UNITS}/{UNIT}", str(access.TOKIOS), str(access.RELAY_DROP_IN)]


class ProgramSource(TypedDict):
    """Tokios's program: where it goes, and the `file` on the controller or else the `url` that it comes from."""

    path: str
    sha256: str
    url: str
    file: str


class ConnectorSteps(Steps, total=False):
    program: ProgramSource
    # Whether to run Tokios's installer, and whether to make the tunnel's key.
    pair: bool
    tunnel_key: bool


def _removal(facts: Facts, kept: Collection[str] = ()) -> ConnectorSteps:
    """Return the steps that take away the connector and the relay, but for those in `kept`."""
    steps = ConnectorSteps(stop=[], remove=[])
    if "connector" not in kept and facts["files"][UNIT_FILE]:
        steps["stop"] = [UNIT] if facts["units"][UNIT]["exists"] else []
        steps["remove"] += map(str, (access.CONNECTOR.folder, access.CONNECTOR.record, TOKIOS, access.PAIRING))
        steps["remove"].append(UNIT_FILE)
    if "relay" not in kept and facts["files"][DROP_IN]:
        steps["remove"] += map(str, (access.RELAY.folder, access.RELAY.record, DROP_IN))
        steps["end_tunnels"] = True
    return steps


def _tokios(host: Situation, tokios: Tokios) -> ConnectorSteps:
    """Return the steps that get Tokios's program onto the host."""
    program, where = tokios.program.get(host.architecture), f"sparkfleet_tokios.program.{host.architecture}"
    if tokios.pairing_code and not host.facts["access"]["paired"] and not (tokios.token and program):
        host.findings.warn(
            "this run pairs the host with Tokios: a person must approve the device in the Tokios console "
            f"within {access.PAIRING_MINUTES} minutes."
        )
        return ConnectorSteps(pair=True)
    if not program:
        if not tokios.pairing_code:
            host.findings.error(f"the host is {host.architecture}, and {where} is not set. Give its url and sha256.")
        return ConnectorSteps()
    source = ProgramSource(path=TOKIOS, sha256=program.sha256.lower(), url=program.url or "", file="")
    if host.facts["files"][TOKIOS] == source["sha256"]:
        return ConnectorSteps()
    if program.file:
        path = host.folder / os.path.expanduser(program.file)
        source["file"] = str(path)
        if not path.is_file():
            host.findings.error(f"{where}.file: there is no file {path}. Correct the path.")
        elif hashlib.sha256(path.read_bytes()).hexdigest() != source["sha256"]:
            host.findings.error(f"{where}.sha256 is not the checksum of {path}. Fetch the file again, or correct it.")
    return ConnectorSteps(program=source)


def _tunnel(host: Situation) -> ConnectorSteps:
    steps = ConnectorSteps(tunnel_key=not host.facts["access"]["tunnel_key"])
    if "openssh-client" not in host.facts["packages"] and host.may_install("ssh is not installed"):
        steps["packages"] = ["openssh-client"]
    return steps


def _connector(host: Situation) -> ConnectorSteps:
    tokios = host.settings.tokios
    if tokios:
        steps, program, config = _tokios(host, tokios), TOKIOS, access.TOKIOS_CONFIG
    else:
        steps, program, config = _tunnel(host), "", "ssh_config"
    text = kit.render(
        f"units/{UNIT}.j2", user=access.CONNECTOR.user, tokios=program, config=access.CONNECTOR.folder / config
    )
    unit = host.enabled(UNIT, {UNIT: text})
    steps["files"], steps["enable"] = unit["files"], unit["enable"]
    if host.facts["units"][UNIT]["active"] and (steps["files"] or steps.get("program") or steps.get("tunnel_key")):
        steps["restart"] = [UNIT]
    return steps


def decide(host: Situation) -> ConnectorSteps | None:
    steps = _removal(host.facts, kept=host.services)
    if "connector" in host.services:
        steps.update(_connector(host))
    accounts = {"connector": access.CONNECTOR.user, "relay": access.RELAY.user}
    steps["users"] = [
        user
        for name, user in accounts.items()
        if name in host.services and name not in host.facts["access"]["accounts"]
    ]
    return steps if any(steps.values()) else None


ROLE = Role(
    name="connector",
    order=100,
    summary="Connects a host to Tokios or to a relay of yours, and sets up that relay.",
    page="access",
    decide=decide,
    means="the connector or relay is not set up as the inventory wants it",
    files=FILES,
    units=[UNIT],
    removal=_removal,
    needs=["gateway"],
    without_engines=True,
)
