"""HAProxy, with a user, a unit and an identity of its own."""

from pathlib import Path

from ...module_utils.contract import access, dispatch
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.services import UNITS
from .. import kit
from .common import Situation, version
from .record import Role
from .steps import Steps

OLDEST = "2.4"
UNIT = access.PROXY.unit
ALL_UNITS = [UNIT, *access.DISPATCHER_UNITS]
FILES = [f"{UNITS}/{unit}" for unit in ALL_UNITS]


class GatewaySteps(Steps, total=False):
    # Whether to make the host's certificate.
    identity: bool


def _removal(facts: Facts) -> Steps:
    if not facts["files"][f"{UNITS}/{UNIT}"]:
        return Steps()
    places = [access.PROXY.folder, access.PROXY.record, access.ADMITTED.parent]
    places += [Path(UNITS, unit) for unit in access.CARRIER_UNITS]
    return Steps(stop=[UNIT] if facts["units"][UNIT]["exists"] else [], remove=[*map(str, places), *FILES])


def _packages(host: Situation) -> list[str]:
    """Return the packages to install."""
    packages = host.facts["packages"]
    missing = [name for name in ("haproxy", "openssl") if name not in packages]
    if "haproxy" in packages and version(packages["haproxy"]) < version(OLDEST):
        host.findings.error(f"HAProxy is {packages['haproxy']}, and {OLDEST} or later is needed. Update it.")
    if not missing:
        return []
    if not host.os["dgx"]:
        return missing if host.may_install("HAProxy is not installed") else []
    if not (host.settings.allow_dgx_haproxy or host.settings.allow_dgx_packages):
        host.findings.error(
            "other machines reach this host through HAProxy, and sparkfleet changes no package on DGX OS unasked. "
            "Set sparkfleet_allow_dgx_haproxy: true, or run `sudo apt install haproxy` there."
        )
    return missing


def _unit_text(unit: str) -> str:
    return kit.render(
        f"units/{unit}.j2",
        program=PROGRAM,
        haproxy=access.HAPROXY,
        folder=access.PROXY.folder,
        user=access.PROXY.user,
        run=access.PROXY_RUN,
        socket=dispatch.SOCKET,
        usage=dispatch.USAGE,
    )


def decide(host: Situation) -> Steps | None:
    if "proxy" not in host.services:
        return _removal(host.facts) or None
    # A changed unit waits for the next start, because a restart would cut every stream.
    units = host.enabled(UNIT, {unit: _unit_text(unit) for unit in ALL_UNITS})
    steps = GatewaySteps(
        files=units["files"],
        enable=units["enable"],
        users=[] if "proxy" in host.facts["access"]["accounts"] else [access.PROXY.user],
        identity=not host.facts["access"]["certificate"],
    )
    if packages := _packages(host):
        steps["packages"] = packages
    return steps if any(steps.values()) else None


ROLE = Role(
    name="gateway",
    order=90,
    summary="Runs HAProxy as each host's front door, and as the gateway on the hosts in the group gateways.",
    page="access",
    decide=decide,
    means="the proxy is not set up as the inventory wants it",
    files=FILES,
    units=[UNIT],
    removal=_removal,
    needs=["agent"],
    without_engines=True,
)
