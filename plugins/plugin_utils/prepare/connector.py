"""A connector's program, user and unit, and a relay's account."""

import hashlib
import os

from ...module_utils.contract import access
from ...module_utils.contract.legacy import Doc
from .. import kit
from ..planning.schema import Tokios
from .common import UNITS, Situation

UNIT = access.CONNECTOR.unit
FILES = [f"{UNITS}/{UNIT}", str(access.TOKIOS), str(access.RELAY_DROP_IN)]


def removal(facts: Doc, kept: list[str]) -> Doc:
    steps: Doc = {"stop": [], "remove": []}
    if "connector" not in kept and facts["files"][FILES[0]]:
        places = [access.CONNECTOR.folder, access.CONNECTOR.record, access.TOKIOS, access.PAIRING, FILES[0]]
        steps = {"stop": [UNIT] if facts["units"][UNIT]["exists"] else [], "remove": list(map(str, places))}
    if "relay" not in kept and facts["files"][str(access.RELAY_DROP_IN)]:
        steps["remove"] += map(str, (access.RELAY.folder, access.RELAY.record, access.RELAY_DROP_IN))
        steps["end_tunnels"] = True
    return steps


def _program(host: Situation, tokios: Tokios) -> Doc:
    facts, program = host.facts, tokios.program.get(host.architecture)
    where, current = f"sparkfleet_tokios.program.{host.architecture}", facts["files"][str(access.TOKIOS)]
    if tokios.pairing_code and not facts["access"]["paired"] and not (tokios.token and program):
        host.findings.warn(
            "this run pairs the host with Tokios: a person must approve the device in the Tokios console "
            f"within {access.PAIRING_MINUTES} minutes."
        )
        return {"pair": True}
    if not program:
        if not tokios.pairing_code:
            host.findings.error(f"the host is {host.architecture}, and {where} is not set. Give its url and sha256.")
        return {}
    if current == program.sha256.lower():
        return {}
    source = {"path": str(access.TOKIOS), "sha256": program.sha256.lower(), "url": program.url, "file": ""}
    if program.file:
        source["file"] = str(path := host.folder / os.path.expanduser(program.file))
        if not path.is_file():
            host.findings.error(f"{where}.file: there is no file {path}. Correct the path.")
        elif hashlib.sha256(path.read_bytes()).hexdigest() != source["sha256"]:
            host.findings.error(f"{where}.sha256 is not the checksum of {path}. Fetch the file again, or correct it.")
    return {"program": source}


def _near_end(host: Situation) -> Doc:
    tokios, folder = host.settings.tokios, access.CONNECTOR.folder
    if tokios:
        steps = _program(host, tokios)
    else:
        steps = {"tunnel_key": not host.facts["access"]["tunnel_key"]}
        if "openssh-client" not in host.facts["packages"] and host.may_install("ssh is not installed"):
            steps["packages"] = ["openssh-client"]
    config = folder / (access.TOKIOS_CONFIG if tokios else "ssh_config")
    text = kit.render(f"units/{UNIT}.j2", user=access.CONNECTOR.user, tokios=tokios and access.TOKIOS, config=config)
    steps |= host.installed(UNIT, {UNIT: text})
    if (steps["files"] or steps.get("program") or steps.get("tunnel_key")) and host.facts["units"][UNIT]["active"]:
        steps["restart"] = [UNIT]
    return steps


def decide(host: Situation) -> Doc | None:
    steps = removal(host.facts, host.services) | (_near_end(host) if "connector" in host.services else {})
    accounts = {"connector": access.CONNECTOR.user, "relay": access.RELAY.user}
    steps["users"] = [
        user
        for name, user in accounts.items()
        if name in host.services and name not in host.facts["access"]["accounts"]
    ]
    return steps if any(steps.values()) else None
