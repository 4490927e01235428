"""What an inspection is asked, and what it finds on a host."""

from __future__ import annotations

from typing import TypedDict

from .access import AccessFacts
from .link import LinkConfig
from .memory import Card, Holder
from .services import Verdict
from .state import Lease, Survey
from .words import FreeForm, Word


class InspectionRequest(TypedDict):
    # Files to hash, units and ports to look at, and the user's paths that have to exist.
    files: list[str]
    units: list[str]
    ports: list[int]
    paths: list[str]
    data_dir: str
    # The settings that Docker is to have.
    daemon_json: FreeForm
    # Whether to find these facts, which only some runs need.
    links: bool
    interfaces: bool
    activity: bool


class OperatingSystem(TypedDict):
    id: str
    version: str
    codename: str
    # DGX OS's version, or nothing on another system.
    dgx: str
    machine: str
    kernel: str
    desktop: bool
    systemd: bool


class KernelModule(TypedDict):
    version: str
    signer: str
    open: bool


class DriverFault(Word):
    """Why nvidia-smi shows no card."""

    NONE = ""
    NO_PROGRAM = "no program"
    # The libraries are of another version than the loaded module.
    MISMATCH = "mismatch"
    OTHER = "other"


class Driver(TypedDict):
    cards: list[Card]
    # Why there are no cards, in nvidia-smi's words and as a kind.
    error: str
    fault: DriverFault
    holders: list[Holder]
    loaded: str
    nouveau: bool
    # For the running kernel and the newest: None if it has no module, and no entry if that is unknown.
    modules: dict[str, KernelModule | None]
    newest_kernel: str
    secure_boot: bool
    run_installer: bool
    awaits_reboot: bool
    # Each CDI spec's path, and whether it was made for this driver.
    cdi: dict[str, bool]


class Container(TypedDict):
    id: str
    name: str
    ours: bool
    ports: list[int]
    # Whether it got a GPU by the hook alone, which a systemd reload can take away.
    hooked: bool


class Docker(TypedDict):
    installed: bool
    snap: bool
    # Whether its service is up and yet it does not answer, so that its containers are unknown.
    silent: bool
    # Empty if it does not answer.
    version: str
    cdi: bool
    cgroup_driver: str
    # Bytes free where it keeps images.
    free: int
    containers: list[Container]


class DaemonJson(TypedDict):
    # The wanted keys that the file lacks.
    lacks: list[str]
    # Why it cannot be read.
    error: str


class Address(TypedDict):
    address: str
    # Of its link, in Mbit/s.
    speed: int


class Interface(TypedDict):
    addresses: list[str]
    # The one among them that the link's service added, or nothing.
    added: str
    mtu: int
    has_cable: bool
    default_route: bool
    rdma: list[str]
    speed: str


class ControllerFacts(TypedDict):
    # The newest commit, what has become of it, and why if it was not deployed.
    commit: str
    outcome: Verdict
    why: str
    # What keeps going wrong, such as fetching the repository.
    trouble: str


class Facts(Survey):
    controller: ControllerFacts | None
    # The rollout lock, if a run holds it.
    lock: Lease | None
    access: AccessFacts
    boot: str
    os: OperatingSystem
    packages: dict[str, str]
    apt_sources: dict[str, list[str]]
    pci: list[str]
    # None on a host with no NVIDIA card.
    driver: Driver | None
    docker: Docker
    daemon_json: DaemonJson
    # Lines of /proc/meminfo, in bytes.
    memory: dict[str, int]
    largest: list[Holder]
    # Bytes free for the data folder.
    free: int
    # By port.
    listeners: dict[str, Holder]
    # Each asked file's hash, or None if it is missing.
    files: dict[str, str | None]
    missing_paths: list[str]
    blobs: list[str]
    links: list[Address]
    interfaces: dict[str, Interface]
    # As it is set up now. It is read with the interfaces.
    link: LinkConfig | None
    # Each model's counters.
    activity: dict[str, dict[str, float]]
    overriding: list[str]
    images: list[str]
    weights: list[str]
    # What could not be found out, each with its cause.
    unread: list[str]
