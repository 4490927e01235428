"""The services through which clients reach the models: where they live on a host, and what it is told of them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, TypedDict

from .paths import STATE
from .words import Word

CONFIG = Path("/etc/sparkfleet")


class Service(Word):
    PROXY = "proxy"
    RELAY = "relay"
    CONNECTOR = "connector"


class Home(NamedTuple):
    """One service's account, unit and places on a host."""

    user: str
    unit: str
    # Holds its publication: the set of files that configures it.
    folder: Path
    # Says what was published. See docs/reference/formats.md.
    record: Path


def home(service: Service) -> Home:
    name = f"sparkfleet-{service}"
    return Home(name, f"{name}.service", CONFIG / str(service), STATE / "published" / f"{service}.json")


PROXY, RELAY, CONNECTOR = home(Service.PROXY), home(Service.RELAY), home(Service.CONNECTOR)

HAPROXY = "/usr/sbin/haproxy"
PROXY_RUN = Path("/run/sparkfleet-proxy")
# With an engine's port, the file there by which the door tells that the engine has answered 500.
FAILURE_NOTE = "failed-"
DISPATCHER_UNITS = ("sparkfleet-dispatcher.socket", "sparkfleet-dispatcher.service")
# An earlier sparkfleet's, which serve until its configuration is replaced.
CARRIER_UNITS = ("sparkfleet-carrier.socket", "sparkfleet-carrier.service")
# The servers to which the front door passes requests.
ADMITTED = Path("/run/sparkfleet-door/admitted")
# The dispatcher looks at this file of the proxy's publication at each request: keys change with no reload.
ACCESS_LIST = "access"
MAX_BODY = 16 << 20

RELAY_DROP_IN = Path("/etc/ssh/sshd_config.d/sparkfleet-relay.conf")
RELAY_KEYS = "authorized_keys"

TOKIOS = Path("/usr/local/lib/sparkfleet/tokios-connector")
TOKIOS_CONFIG = "tokios.json"
PAIRING = STATE / "pairing.json"
PAIRING_MINUTES = 15


class Tunnel(TypedDict):
    """Where a relay listens for one host's clients."""

    port: int
    listen: str
    tls: bool


class Door(TypedDict):
    """Another host's front door."""

    address: str
    port: int
    certificate: str


class ModelDoor(Door):
    # The names of the models behind it.
    names: list[str]


class _EveryProxysPeers(TypedDict):
    doors: dict[str, ModelDoor]
    # Each admitted gateway's certificate.
    gateways: dict[str, str]


class ProxyPeers(_EveryProxysPeers, total=False):
    # Each admitted monitor's certificate.
    monitors: dict[str, str]
    # The doors through which this host, as a monitor, reads metrics.
    watched: dict[str, Door]


# Each tunnelling host's public key.
RelayPeers = dict[str, str]
# The relay's host keys, under its name.
ConnectorPeers = dict[str, list[str]]
# What a service's files say of other hosts. A host keeps it for runs in which those hosts are not looked at.
Peers = ProxyPeers | RelayPeers | ConnectorPeers


class PublicationStatus(TypedDict):
    # Empty if nothing was published.
    version: str
    summary: str
    peers: Peers
    # Whether its proof has passed since.
    proven: bool
    # Whether the files are as they were written, and the service runs.
    intact: bool


class PublicationRecord(TypedDict, total=False):
    """What a host stores of a publication. It is empty if nothing was published."""

    format: int
    version: str
    summary: str
    peers: Peers
    proven: bool
    # Each file's SHA-256.
    files: dict[str, str]


class PairingRecord(TypedDict, total=False):
    """What a pairing with Tokios gave, under the vendor's names. It is empty on a host that is not paired."""

    format: int
    ConnectorId: str
    Token: str


class AccessFacts(TypedDict):
    # Each service's publication.
    bundles: dict[str, PublicationStatus]
    # The services whose user exists.
    accounts: list[Service]
    # The host's own address on its default route.
    address: str
    ipv6: bool
    # The version of that package, or nothing.
    haproxy: str
    # The proxy's own, which other hosts pin.
    certificate: str
    # Each POOL/REPLICA whose last health check did not pass, and why.
    unreached: dict[str, str]
    tunnel_key: str
    host_keys: list[str]
    paired: bool


class _EveryPublishRequest(TypedDict):
    service: Service
    # Each file's name and text.
    files: dict[str, str]
    version: str
    summary: str
    peers: Peers


class PublishRequest(_EveryPublishRequest, total=False):
    # Further files. They travel apart from the request, and join it on the host.
    secrets: dict[str, str]


class PublishReply(TypedDict):
    changed: bool
    status: PublicationStatus


class Proof(TypedDict, total=False):
    """What a service has to show that it can do."""

    # For the proxy: each POOL/REPLICA that is known to be serving, with its description.
    replicas: dict[str, str]
    # For a relay: each host's tunnel.
    tunnels: dict[str, Tunnel]
    # For Tokios: its public URL, the names to ask there, and the variables that name a web proxy.
    url: str
    deployments: list[str]
    proxy: dict[str, str]
    # Only so that the proof is repeated when an engine's key changes.
    engine_secrets: list[str]
    # Whether the part that needs a serving model is left for a later run.
    postponed: bool


class _EveryProveRequest(Proof):
    service: Service


class ProveRequest(_EveryProveRequest, total=False):
    # For Tokios: `client_key` and `token`, if the user gave them.
    secrets: dict[str, str]


class ProveReply(TypedDict, total=False):
    # What the proof could not show.
    warnings: list[str]


class Changed(TypedDict):
    changed: bool


class _EveryPairRequest(TypedDict):
    # Of the vendor's installer.
    url: str
    proxy: dict[str, str]


class PairRequest(_EveryPairRequest, total=False):
    # The pairing `code`.
    secrets: dict[str, str]
