"""HAProxy, with a user, a unit and an identity of its own."""

from ...module_utils.contract import access
from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.paths import PROGRAM
from .. import kit
from .common import UNITS, Situation, version

OLDEST = "2.4"
UNIT = access.PROXY.unit
ALL_UNITS = [UNIT, "sparkfleet-carrier.socket", "sparkfleet-carrier.service"]
FILES = [f"{UNITS}/{unit}" for unit in ALL_UNITS]


def removal(facts: Doc) -> Doc:
    if not facts["files"][FILES[0]]:
        return {}
    places = [access.PROXY.folder, access.PROXY.record, access.ADMITTED.parent]
    return {"stop": [UNIT] if facts["units"][UNIT]["exists"] else [], "remove": [*map(str, places), *FILES]}


def _packages(host: Situation) -> Doc:
    packages = host.facts["packages"]
    missing = [name for name in ("haproxy", "openssl") if name not in packages]
    if "haproxy" in packages and version(packages["haproxy"]) < version(OLDEST):
        host.findings.error(f"HAProxy is {packages['haproxy']}, and {OLDEST} or later is needed. Update it.")
    if not missing:
        return {}
    if not host.os["dgx"]:
        return {"packages": missing} if host.may_install("HAProxy is not installed") else {}
    if not (host.settings.allow_dgx_haproxy or host.settings.allow_dgx_packages):
        host.findings.error(
            "other machines reach this host through HAProxy, and sparkfleet changes no package on DGX OS unasked. "
            "Set sparkfleet_allow_dgx_haproxy: true, or run `sudo apt install haproxy` there."
        )
    return {"packages": missing}


def decide(host: Situation) -> Doc | None:
    if "proxy" not in host.services:
        return removal(host.facts) or None
    values = {"program": PROGRAM, "haproxy": access.HAPROXY, "folder": access.PROXY.folder, "user": access.PROXY.user}
    values |= {"run": access.PROXY_RUN, "socket": access.CARRIER_SOCKET}
    steps = {
        **_packages(host),
        # A changed unit waits for the next start, because a restart would cut every stream.
        **host.installed(UNIT, {unit: kit.render(f"units/{unit}.j2", **values) for unit in ALL_UNITS}),
        "users": [] if "proxy" in host.facts["access"]["accounts"] else [access.PROXY.user],
        "identity": not host.facts["access"]["certificate"],
    }
    return steps if any(steps.values()) else None
