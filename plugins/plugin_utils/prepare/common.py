"""What the decisions share: the host's situation, apt repositories, and files that are compared by hash."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils.contract.access import Service
from ...module_utils.contract.facts import Driver, Facts, OperatingSystem
from ...module_utils.contract.memory import holder_label
from ...module_utils.contract.services import UNITS
from ...module_utils.contract.units import boot_id
from .. import kit
from ..findings import Findings
from ..planning.description import HostDescription
from ..planning.schema import Settings
from .steps import File, Repository, Steps

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
SYSTEMS = {"ubuntu": ("22.04", "24.04", "26.04"), "debian": ("12", "13", "14", "forky")}
DGX_UPDATE = (
    "Update the whole system in the DGX Dashboard, or with `sudo apt update && sudo apt dist-upgrade` and a reboot."
)


def version(text: str) -> tuple[int, ...]:
    """Return the numbers of a driver's or a package's version, without epoch or revision."""
    match = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", text)
    return tuple(map(int, match[1].split("."))) if match else ()


def architecture(facts: Facts) -> str:
    """Name a host's processor as images and apt do, or as the host does if sparkfleet does not know it."""
    return ARCHITECTURES.get(facts["os"]["machine"]) or facts["os"]["machine"]


@dataclass
class Situation:
    """One host as it is and as the inventory wants it."""

    settings: Settings
    facts: Facts
    hardware: str
    findings: Findings
    # The newest CUDA among the host's images, or empty if none of them says.
    cuda: str = ""
    # Which of proxy, relay and connector the host is to run.
    services: list[Service] = field(default_factory=list)
    folder: Path = Path()
    is_cache: bool = False
    name: str = ""
    # What access.network.describe says of every host.
    fleet: dict[str, HostDescription] = field(default_factory=dict)
    # The steps of the roles that have decided so far.
    decided: dict[str, Steps] = field(default_factory=dict)

    @property
    def own(self) -> HostDescription:
        return self.fleet[self.name]

    @property
    def os(self) -> OperatingSystem:
        return self.facts["os"]

    @property
    def os_release(self) -> str:
        """The system's version or, as Debian gives none before it is released, its codename."""
        return self.os["version"] or self.os["codename"]

    @property
    def architecture(self) -> str:
        return architecture(self.facts)

    @property
    def wants_gpu(self) -> bool:
        return self.hardware != "cpu"

    @property
    def driver(self) -> Driver | None:
        """The state of the GPU's driver, or None if the host is to use no GPU or has none."""
        return self.facts["driver"] if self.wants_gpu else None

    @property
    def is_controller(self) -> bool:
        return self.facts["boot"] == boot_id()

    def may_install(self, what: str) -> bool:
        """Tell whether packages can be installed here. If not, the findings say why."""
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

    def repository(
        self, name: str, url: str, known_as: str, key_url: str, suite: str, component: str = ""
    ) -> Repository:
        """Return the apt entry to add, unless the host has its own: a second, with another key, breaks apt."""
        path = f"/etc/apt/sources.list.d/sparkfleet-{name}.sources"
        theirs = [each for source, urls in self.facts["apt_sources"].items() if source != path for each in urls]
        bare = url.partition("//")[2].rstrip("/")
        wanted = {bare, bare.replace(f"/{self.architecture}", "/$(ARCH)")}
        if any(known_as in each or each.partition("//")[2].rstrip("/") in wanted for each in theirs):
            return Repository(path=path, add=False)
        suffix = "gpg" if key_url.endswith(".gpg") else "asc"
        key = f"/etc/apt/keyrings/sparkfleet-{name}.{suffix}"
        content = kit.render("system/apt.sources.j2", url=url, suite=suite, component=component, key=key)
        return Repository(path=path, add=True, content=content, key=key, key_url=key_url)

    def require_port(self, port: int, unit: str, variable: str) -> None:
        """Report an error if something other than this unit listens on the port."""
        holder = self.facts["listeners"].get(str(port))
        if holder and holder.get("unit") != unit:
            self.findings.error(f"port {port} is held by {holder_label(holder)}. Stop it, or change {variable}.")

    def outdated(self, files: Mapping[str, str]) -> list[File]:
        """Return those of these files, given as text by path, that the host lacks or has with other text."""
        return [
            File(path=path, content=content)
            for path, content in files.items()
            if self.facts["files"].get(path) != hashlib.sha256(content.encode()).hexdigest()
        ]

    def enabled(self, unit: str, texts: Mapping[str, str]) -> Steps:
        """Return the steps that install unit files, given as text by name, and enable a unit without starting it."""
        return Steps(
            files=self.outdated({f"{UNITS}/{name}": text for name, text in texts.items()}),
            enable=[] if self.facts["units"][unit]["enabled"] else [unit],
        )

    def running(self, unit: str, files: Mapping[str, str], restart: bool = False) -> Steps | None:
        """Return the steps that make a unit run with these files, now and at boot."""
        outdated, state = self.outdated(files), self.facts["units"][unit]
        if outdated or restart or not (state["active"] and state["enabled"]):
            return Steps(files=outdated, restart=[unit])
        return None

    def removed(self, unit: str, paths: Iterable[str]) -> Steps | None:
        """Return the steps that take a unit and its files away."""
        present = [path for path in paths if self.facts["files"].get(path)]
        if not present:
            return None
        return Steps(remove=present, stop=[unit] if self.facts["units"][unit]["exists"] else [])


def proxy_environment(settings: Settings) -> dict[str, str]:
    if not settings.proxy:
        return {}
    direct = ",".join(["localhost", "127.0.0.1", *settings.no_proxy])
    return {"http_proxy": settings.proxy, "https_proxy": settings.proxy, "no_proxy": direct}
