"""A host's variables, and the messages for bad ones. The variable reference and argument specs come from this."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from ...module_utils.contract.caretaking import DEFAULT_PROBATION_HOURS
from ..findings import nearest
from .entry import Check, Entry, Geometry, Layer, Published, Timeouts, Watchdog
from .entry import Recipe as Recipe
from .values import NAME_PATTERN as NAME_PATTERN
from .values import NAME_RULE as NAME_RULE
from .values import (
    Address,
    Day,
    Folder,
    Line,
    Lower,
    Many,
    Map,
    Name,
    Part,
    Seconds,
    Secret,
    Strict,
    Token,
    Url,
    Whole,
    Word,
    as_mapping,
    as_section,
    shaped,
)
from .values import Gpu as Gpu
from .values import Vaulted as Vaulted

PREFIX = "sparkfleet_"
Cidr = Annotated[
    str,
    shaped(
        r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){3}(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)/([89]|[12]\d|30)",
        "must be an IPv4 address with its prefix, such as 192.168.100.10/24.",
    ),
]


class Link(Strict):
    interfaces: Many[Annotated[str, shaped(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,14}", "must be an interface's name.")]] = (
        Field([], description="By default those with RDMA and a cable.")
    )
    addresses: Many[Cidr] = Field(
        [], description="One for each. By default the address 10, plus the host's rank, in each subnet."
    )
    ring: bool = Field(False, description="Each host's port 0 is cabled to the next host's port 1, with no switch.")
    first_subnet: Annotated[
        str,
        shaped(
            r"(10|172|192)\.(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.0/24",
            "must be a subnet such as 10.77.0.0/24.",
        ),
    ] = Field(
        "192.168.100.0/24", description="The first of the link's subnets. It takes two, and a ring two for each cable."
    )
    mtu: Whole = Field(9000, ge=1280, le=9216, description="The same on every node.")


class UpgradeGate(Strict):
    max_slowdown: float = Field(10, ge=0, le=100, description="Percent by which a rate may fall.")
    concurrency: Many[Annotated[Whole, Field(ge=1, le=256)]] = Field([1, 4], min_length=1, description="Streams.")
    prompt_tokens: Whole = Field(512, ge=1, description="The length of a prompt.")
    output_tokens: Whole = Field(128, ge=8, description="The length of a reply.")
    quality: bool = Field(False, description="Also compare the quality suite's scores.")


class Hooks(Strict):
    before_switch: Line | None = Field(
        None, description="Before a host switches. If it fails, the host stays as it is."
    )
    after_switch: Line | None = Field(None, description="After a host has switched and passed its checks.")
    on_failure: Line | None = Field(None, description="After the switch or one of those hooks has failed.")


class Registry(Strict):
    username: Line | None = Field(None, description="The login's name.")
    password: Line | None = Field(None, description="The login's password or token. Keep it in Ansible Vault.")
    mirrors: Many[Word] = Field([], description="Registries to try first, each as `HOST[:PORT][/PREFIX]`.")
    ca_file: Line | None = Field(None, description="Its authority's certificate, relative to the fleet folder.")
    insecure: bool = Field(False, description="Plain HTTP.")


class Key(Strict):
    key: Secret = Field(description="What the client sends. Keep it in Ansible Vault.")
    models: Many[Word] = Field(["*"], description="Patterns such as `qwen*`, matched against names and aliases.")
    rate_limit: Whole | None = Field(None, ge=1, description="Requests a minute, on each gateway.")
    daily_tokens: Whole | None = Field(None, ge=1, description="Tokens in and out in a day (UTC), on each gateway.")
    expires: Day | None = Field(None, description="The last day on which it is valid, in UTC.")
    admin: bool = Field(False, description="May see the hosts, and every key's usage, on the fleet's page.")

    @property
    def terms(self) -> list[str]:
        """What holds for it besides its models and its rate, in words."""
        words = {
            "as an admin": self.admin,
            f"for {self.daily_tokens} tokens a day": self.daily_tokens,
            f"until {self.expires}": self.expires,
        }
        return [text for text, holds in words.items() if holds]


def _key(value: Any) -> Any:
    value = as_section(value)
    return value if isinstance(value, dict | list) else {"key": value}


class Program(Strict):
    url: Url | None = Field(None, description="Where the host downloads it.")
    file: Line | None = Field(None, description="Or a file, relative to the fleet folder.")
    sha256: Annotated[str, shaped(r"[0-9a-fA-F]{64}", "must be the 64 digits that sha256sum prints.")] = Field(
        description="Its checksum."
    )


class Tokios(Strict):
    id: Word | None = Field(None, description="The connector's id from the console, `con_...`.")
    token: Secret | None = Field(None, description="Its token. Keep it in Ansible Vault.")
    program: Map[Part[Program]] = Field({}, description="The connector's program, under `amd64` or `arm64`.")
    pairing_code: Secret | None = Field(None, description="In place of those three: a code for the vendor's installer.")
    installer_url: Url = Field("https://tokios.com/downloads/install/linux", description="That installer.")
    server_url: Annotated[str, shaped(r"wss?://\S+", "must be a wss:// URL.")] | None = Field(
        None, description="For a Tokios gateway of your own."
    )
    concurrency: Whole | None = Field(None, ge=1, description="By default twice the engines' slots, and at least 8.")
    gateway_key: Name | None = Field(
        None, description="The name of a key, whose models the connector then offers through the host's gateway."
    )
    deployments: Map[Name] = Field({}, description="Each model's name in the console, where that differs.")
    client_key: Secret | None = Field(None, description="A key from the console, to verify the public URL with.")
    public_url: Url = Field("https://api.tokios.com/v1", description="What clients call.")


class Tunnel(Strict):
    relay: Word = Field(description="The relay's name in the inventory.")
    port: Whole = Field(4000, ge=1024, le=65535, description="The relay's port for clients. One for each tunnel.")
    listen: Annotated[str, shaped(r"\d{1,3}(\.\d{1,3}){3}", "must be an IPv4 address of the relay.")] = Field(
        "0.0.0.0", description="The relay's address for clients; `127.0.0.1` behind a web server of yours."
    )


Schedule = Annotated[str, shaped(r"[\w*][\w *:,./~-]*", "must be a systemd calendar event, such as 'Mon 03:00'.")]


WebhookUrl = Annotated[str, shaped(r"https?://[!-~]+", "must be an http:// or https:// URL.")]


class GitOps(Strict):
    repository: Annotated[
        str,
        shaped(
            r"(?!https?://[^/]*@)[\w/][^\s\0]*", "must be a Git URL with no login in it. For a private one, use SSH."
        ),
    ] = Field(description="The fleet repository.")
    branch: Annotated[str, shaped(r"\w[\w./-]*", "must be a branch's name.")] = Field("main", description="Its branch.")
    inventory: Annotated[str, shaped(r"\w[\w ./-]*", "must be a path within the repository.")] = Field(
        "inventory", description="The inventory's path within it."
    )
    interval_seconds: Whole = Field(60, ge=1, description="The pause between looks at the repository and the fleet.")
    drift: Literal["repair", "report"] = Field("report", description="What to do when a host differs from the commit.")
    signers: Many[str] = Field(
        [], description="Public SSH or PGP keys. If there are any, one must have signed a commit."
    )
    vault_password_file: Line | None = Field(None, description="A file on your machine, which is copied there.")
    webhook: WebhookUrl | None = Field(None, description="Gets each result as JSON. Keep it in Ansible Vault.")
    upgrade_schedule: Schedule | None = Field(None, description="When to try the newest images, such as `Mon 03:00`.")
    pip_options: Many[Word] = Field([], description="For installing sparkfleet's libraries, such as `--index-url=...`.")


Origin = Annotated[
    str,
    shaped(
        r"\*|[a-z][a-z0-9-]*://[A-Za-z0-9.:\[\]-]+", "must be * or an origin with no path, such as https://a.example."
    ),
]
Routes = Annotated[dict[Name, Annotated[Many[Name], Field(min_length=1)]], BeforeValidator(as_mapping)]
Keys = Annotated[dict[Name, Annotated[Key, BeforeValidator(_key)]], BeforeValidator(as_mapping)]


def _for(role: str, default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"role": role}, **limits)


class Settings(Strict):
    """The variables of one host, without their prefix."""

    hardware: Annotated[str, Lower] | None = _for("plan", None, "Detected on the host, and checked if given.")
    models: Map[Any] = _for("serve", {}, "The host's models: each name that clients ask for, with its entry.")
    overrides: Map[Any] = _for("serve", {}, "Changes to entries, merged key by key.")
    api_key: Token | None = _for("serve", None, "The engines' key. Made on the host if not given.")
    on_demand_limit: Whole | None = _for(
        "serve", None, "The most on-demand models that run on a host at once. By default, what fits.", ge=1
    )
    batch_size: Annotated[str, shaped(r"[1-9]\d*%?", "must be a number of hosts, or a share such as 25%.")] = _for(
        "serve", "25%", "How many replicas of a model switch together after its canaries: a number or a share."
    )
    soak_seconds: Seconds = _for("serve", 0, "How long a canary must keep serving before the others follow.")
    canary_hours: Seconds = _for(
        "serve", 0, "How long a like host must have served a release before a host with a healthy one takes it."
    )
    probation_hours: Seconds = _for(
        "agent", DEFAULT_PROBATION_HOURS, "How long a new release is on probation. 0 turns that off."
    )
    webhook: WebhookUrl | None = _for("agent", None, "Gets the host's own events as JSON. Keep it in Ansible Vault.")
    retry: bool = _for("serve", False, "Try a quarantined release again. Give it with `-e`.")
    allow_outage: bool = _for("serve", False, "Restart the last healthy replica although another is down.")
    allow_dgx_update: bool = _for("serve", False, "Consent to `sparkfleet update-os` on DGX OS.")
    lock_minutes: Whole = _for("serve", 240, "When the lock of a rollout that has gone silent expires.", ge=1)
    upgrade_gate: Part[UpgradeGate] | None = _for(
        "serve", None, "Benchmark each canary of an upgrade before and after, and undo a slower release."
    )
    hooks: Part[Hooks] | None = _for(
        "serve", None, "Files of your own tasks around each switch, absolute or relative to the fleet folder."
    )

    link: Part[Link] | None = _for("link", None, "The cable between hosts that share a model.")

    metrics_port: Whole = _for(
        "metrics", 4004, "The exporter's port on loopback. A monitor also uses the next.", ge=1, le=65534
    )
    prometheus_port: Whole = _for("metrics", 9090, "Prometheus's port on the monitor's loopback.", ge=1, le=65535)
    scrape_seconds: Whole = _for("metrics", 15, "The time between scrapes.", ge=2, le=60)
    retention_days: Whole = _for("metrics", 30, "How long Prometheus keeps what it has read.", ge=1)
    alertmanager: Annotated[str, shaped(r"[\w.-]+:\d{1,5}", "must be HOST:PORT.")] | None = _for(
        "metrics", None, "An Alertmanager of yours, as `HOST:PORT`."
    )

    ollama_registry: Url = _for("stage", "https://registry.ollama.ai", "Ollama's library.")
    data_dir: Folder = _for("stage", "/var/lib/sparkfleet", "Where weights and compile caches are kept.")
    hf_token: Token | None = _for("stage", None, "For gated models. By default the controller's `HF_TOKEN`.")
    hf_endpoint: Url | None = _for(
        "stage", None, "The hub. By default the controller's `HF_ENDPOINT`, or Hugging Face."
    )
    hf_caches: Many[Folder] = _for("stage", [], "Hub caches on the host to reuse, besides those in home folders.")
    stall_seconds: Seconds = _for("stage", 60, "Time with no progress after which a download is tried again.", gt=0)
    registries: Map[Part[Registry]] = _for("stage", {}, "Settings for each registry, such as `docker.io`.")
    bundle: Folder | None = _for("stage", None, "A folder on the host that `sparkfleet bundle` wrote.")
    cache_port: Whole = _for("cache", 4003, "Where the host in the group `caches` serves the others.", ge=1, le=65535)
    cache_architectures: Many[Literal["amd64", "arm64"]] = _for(
        "cache", [], "Keep images for these too, though no such host is in the fleet yet."
    )
    may_be_off: bool = _for("plan", False, "Skip the host, with a warning, when it cannot be reached.")
    proxy: Url | None = _for("plan", None, "The hosts' proxy for apt, Docker and weights.")
    no_proxy: Many[Word] = _for("plan", [], "Names that the hosts reach directly.")
    allow_reboot: bool = _for("driver", False, "Consent to reboot the host for its driver.")
    driver_branch: Whole | None = _for(
        "driver", None, "The branch to install. By default 580; 595 on Debian 13.", ge=500
    )
    cuda_repository: Url = _for(
        "driver",
        "https://developer.download.nvidia.com/compute/cuda/repos",
        "The root of NVIDIA's driver repositories.",
    )
    cuda_key: Url | None = _for("driver", None, "Their signing key. By default the one in the repository.")
    allow_docker_restart: bool = _for("docker", False, "Consent to restart Docker under other people's containers.")
    docker_repository: Url = _for("docker", "https://download.docker.com/linux", "The root of Docker's repositories.")
    docker_key: Url | None = _for("docker", None, "Their signing key. By default the one in the repository.")
    docker_daemon: Map[Any] = _for("docker", {}, "Further settings to merge into `daemon.json`.")
    allow_dgx_packages: bool = _for("container_toolkit", False, "Consent to install or update packages on DGX OS.")
    toolkit_repository: Url = _for(
        "container_toolkit", "https://nvidia.github.io/libnvidia-container", "The root of the toolkit's repository."
    )
    toolkit_key: Url | None = _for("container_toolkit", None, "Its signing key. By default the one in the repository.")
    memory_guard: bool | None = _for("memory_guard", None, "By default on for unified memory, and off elsewhere.")
    memory_floor_gib: float = _for("memory_guard", 4, "Available memory below which an engine is stopped.", ge=0.25)
    gpu_max_mhz: Whole | None = _for("gpu_limits", None, "A cap on the GPU's clock.", ge=300)
    gpu_max_watts: Whole | None = _for("gpu_limits", None, "A cap on the GPU's power. A GB10 has none.", ge=1)
    gateway_port: Whole = _for("gateway", 4000, "Where clients connect.", ge=1, le=65533)
    gateway_keys: Keys = _for("gateway", {}, "Each key's name, with its settings.")
    issued_keys: Keys = _for("gateway", {}, "More keys, which `sparkfleet key` writes.")
    routes: Routes = _for("gateway", {}, "Further names, each with models of which the first that is up answers.")
    gateway_origins: Many[Origin] = _for("gateway", [], "Web pages that may call the gateway from a browser (CORS).")
    gateway_certificate: str | None = _for(
        "gateway", None, "The certificate chain for HTTPS: PEM text, or a file relative to the fleet folder."
    )
    gateway_certificate_key: str | None = _for("gateway", None, "Its private key, likewise, unless the chain holds it.")
    open_to_lan: bool = _for("gateway", False, "Offer this host's own models as a gateway would, with the same keys.")
    door_port: Whole = _for("gateway", 4001, "Where gateways connect to this host.", ge=1, le=65535)
    address: Address | None = _for("gateway", None, "How other hosts and clients reach this one.")
    allow_dgx_haproxy: bool = _for("gateway", False, "Consent to add Ubuntu's HAProxy package on DGX OS.")
    tokios: Part[Tokios] | None = _for("connector", None, "Connect this host to Tokios.")
    tunnel: Part[Tunnel] | None = _for("connector", None, "Connect this host to a relay of yours.")
    gitops: Part[GitOps] | None = _for("controller", None, "Make this host the controller, which deploys from Git.")


_SECTIONS: dict[str, type[Strict]] = {
    "checks": Check,
    "timeouts": Timeouts,
    "watchdog": Watchdog,
    "registries": Registry,
    "variants": Layer,
    "gateway_keys": Key,
    "issued_keys": Key,
    "tokios": Tokios,
    "program": Program,
    "tunnel": Tunnel,
    "gitops": GitOps,
    "geometry": Geometry,
    "published": Published,
    "link": Link,
    "upgrade_gate": UpgradeGate,
    "hooks": Hooks,
}
_PLAIN_WORDS = {
    "dict_type": "must be a mapping of names to values.",
    "model_type": "must be a mapping of names to values.",
    "list_type": "must be a list.",
    "string_type": "must be text.",
    "missing": "is missing.",
}
S = TypeVar("S", bound=Strict)


def _explain(error: Any, kind: type[Strict], prefix: str) -> str:
    """Word one of pydantic's errors, never with the value, which may be a secret."""
    path = [str(part) for part in error["loc"] if part != "[key]"]
    where = prefix + ".".join(path)
    if error["type"] == "extra_forbidden":
        section = next((_SECTIONS[part] for part in reversed(path[:-1]) if part in _SECTIONS), kind)
        if section is Settings:
            return f"{where} is not a sparkfleet variable. {nearest(where, (PREFIX + n for n in kind.model_fields))}"
        flag = " An engine's flags go under args." if section is Entry and path[-1].count("_") > 1 else ""
        return f"{where} is not a known key. {nearest(path[-1], section.model_fields)}{flag}"
    if error["type"] == "value_error":
        text = str(error["ctx"]["error"])
        return f"{where} {text}" if text.startswith("must") else f"{where}: {text}"
    text = re.sub(r"^Input should", "must", error["msg"]).split(", unable")[0]
    return f"{where.rstrip('.')} {_PLAIN_WORDS.get(error['type'], text + '.')}"


def salvage(kind: type[S], given: Any, prefix: str, complain: Callable[[str], None]) -> S:
    """Complain of every bad key, and return the rest so that it can be checked further."""
    try:
        given = as_section(given)
        return kind.model_validate(given)
    except ValidationError as errors:
        for error in errors.errors():
            complain(_explain(error, kind, prefix))
        bad = {error["loc"][0] for error in errors.errors() if error["loc"]}
    except ValueError as error:
        complain(f"{prefix.rstrip('.')}: {error}")
    kept = {key: value for key, value in given.items() if key not in bad} if isinstance(given, dict) else {}
    return kind.model_validate(kept)
