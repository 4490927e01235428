"""What the decisions share: the host's situation, apt repositories, and files that are compared by hash."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import boot_id
from .. import kit
from ..findings import Findings
from ..planning.schema import Settings

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
SYSTEMS = {"ubuntu": ("22.04", "24.04", "26.04"), "debian": ("12", "13", "14", "forky")}
UNITS = "/etc/systemd/system"
DGX_UPDATE = (
    "Update the whole system in the DGX Dashboard, or with `sudo apt update && sudo apt dist-upgrade` and a reboot."
)


def version(text: str) -> tuple[int, ...]:
    """Of a driver or a package, without epoch or revision."""
    match = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", text)
    return tuple(map(int, match[1].split("."))) if match else ()


@dataclass
class Situation:
    settings: Settings
    facts: Doc
    hardware: str
    findings: Findings
    # The newest CUDA among the host's images, or empty if none of them says.
    cuda: str = ""
    # Which of proxy, relay and connector the host is to run.
    services: list[str] = field(default_factory=list)
    folder: Path = Path()
    is_cache: bool = False
    name: str = ""
    # What access.network.describe says of every host.
    fleet: dict[str, Doc] = field(default_factory=dict)

    @property
    def own(self) -> Doc:
        return self.fleet.get(self.name, {})

    @property
    def os(self) -> Doc:
        return self.facts["os"]

    @property
    def os_release(self) -> str:
        """The system's version or, as Debian gives none before it is released, its codename."""
        return str(self.os["version"] or self.os["codename"])

    @property
    def architecture(self) -> str:
        return ARCHITECTURES.get(self.os["machine"]) or self.os["machine"]

    @property
    def has_gpu(self) -> bool:
        return self.hardware != "cpu"

    @property
    def is_controller(self) -> bool:
        return self.facts["boot"] == boot_id()

    def may_install(self, what: str) -> bool:
        """Whether packages can be installed here. If not, the findings say why."""
        if self.os["dgx"] and not self.settings.allow_dgx_packages:
            self.findings.error(
                f"{what}, and sparkfleet changes no package on DGX OS. {DGX_UPDATE} "
                "Or set sparkfleet_allow_dgx_packages: true."
            )
            return False
        if self.os_release not in SYSTEMS.get(self.os["id"], ()):
            self.findings.error(
                f"{what}, and sparkfleet cannot install it on {self.os['id']} {self.os_release}. "
                "It supports Ubuntu 22.04, 24.04 and 26.04, Debian 12, 13 and forky, and DGX OS. Install it by hand."
            )
            return False
        return True

    def repository(self, name: str, url: str, known_as: str, key_url: str, suite: str, component: str = "") -> Doc:
        """A second entry for one repository, with another key, breaks apt. So the host's own entry is used if any."""
        path = f"/etc/apt/sources.list.d/sparkfleet-{name}.sources"
        theirs = [each for source, urls in self.facts["apt_sources"].items() if source != path for each in urls]
        bare = url.partition("//")[2].rstrip("/")
        wanted = {bare, bare.replace(f"/{self.architecture}", "/$(ARCH)")}
        if any(known_as in each or each.partition("//")[2].rstrip("/") in wanted for each in theirs):
            return {"path": path, "add": False}
        key = f"/etc/apt/keyrings/sparkfleet-{name}.{'gpg' if key_url.endswith('.gpg') else 'asc'}"
        content = kit.render("system/apt.sources.j2", url=url, suite=suite, component=component, key=key)
        return {"path": path, "add": True, "content": content, "key": key, "key_url": key_url}

    def outdated(self, files: dict[str, str]) -> list[Doc]:
        return [
            {"path": path, "content": content}
            for path, content in files.items()
            if self.facts["files"].get(path) != hashlib.sha256(content.encode()).hexdigest()
        ]

    def installed(self, unit: str, texts: dict[str, str]) -> Doc:
        """Steps for a unit that the publish phase starts."""
        enable = [] if self.facts["units"][unit]["enabled"] else [unit]
        return {"files": self.outdated({f"{UNITS}/{name}": text for name, text in texts.items()}), "enable": enable}

    def service(self, unit: str, files: dict[str, str], wanted: bool, restart: bool = False) -> Doc | None:
        """Steps that make a unit of ours run with these files, or take it away."""
        if not wanted:
            present = [path for path in files if self.facts["files"].get(path)]
            return (
                {"remove": present, "stop": [unit] if self.facts["units"][unit]["exists"] else []} if present else None
            )
        outdated, state = self.outdated(files), self.facts["units"][unit]
        if outdated or restart or not (state["active"] and state["enabled"]):
            return {"files": outdated, "restart": [unit]}
        return None


def proxy_environment(settings: Settings) -> dict[str, str]:
    if not settings.proxy:
        return {}
    direct = ",".join(["localhost", "127.0.0.1", *settings.no_proxy])
    return {"http_proxy": settings.proxy, "https_proxy": settings.proxy, "no_proxy": direct}
