"""Starts and removes the lab's hosts and services, and writes their inventory."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import docker
import yaml

from . import apt, engine, engines, images, registry, systems, weights
from .common import APT, CACHE, HUB, NAME, REGISTRY, SERVICES, SOURCE, STATE, SUBNET, LabError, require, run, wait_for
from .standins.machine import MACHINES
from .systems import OLDER, System

# Stands for the cable between Sparks.
LINK, LINK_SUBNET = f"{NAME}-link", "10.213.78.0/24"
INVENTORY = STATE / "inventory"
MODELS: dict[str, dict[str, Any]] = {
    "fake": {"engine": "llamacpp", "model": weights.FILLER},
    "llamacpp": {
        "engine": "llamacpp",
        "model": weights.SMOL_GGUF,
        "args": {"ctx-size": 2048, "threads": 1, "parallel": 2},
    },
    "ollama": {"engine": "ollama", "model": weights.SMOL_IN_LIBRARY, "env": {"OLLAMA_CONTEXT_LENGTH": "2048"}},
    "vllm": {
        "engine": "vllm",
        "model": weights.SMOL,
        "args": {"enforce-eager": True, "max-model-len": 1024},
        "env": {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"},
    },
}
# Machines that serve no model: each one's name, group and last byte of its address.
OTHERS = {"gateway": ("lab-gw", "gateways", 250), "relay": ("lab-relay", "relays", 251)}
# --privileged needs CAP_SYS_RESOURCE, which not every build machine has. These are enough for systemd and Docker.
CAPABILITIES = ["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH", "IPC_LOCK", "SYS_NICE"]


@dataclass(frozen=True)
class Machine:
    name: str
    address: str
    system: System
    # `cpu`, `bare-cpu` or a machine of standins/machine.py.
    kind: str

    @property
    def stage(self) -> str:
        return "bare" if self.kind.startswith("bare-") else "host"

    @property
    def serves(self) -> bool:
        return self.name.removeprefix("lab-").isdecimal()


def lay_out(wanted: list[str], default: System) -> list[Machine]:
    """Give each wanted machine its name, address and system. Those that serve come first."""
    kinds = [systems.split(each, default) for each in wanted]
    known = ["cpu", "bare-cpu", *MACHINES, *OTHERS]
    machines = []
    for number, (system, kind) in enumerate(sorted(kinds, key=lambda each: each[1] in OTHERS), 1):
        if kind not in known:
            raise LabError(f"there is no machine {kind!r}. Choose from {', '.join(known)}, as in cpu or current-cpu")
        name, _, last = OTHERS.get(kind, (f"lab-{number:02}", "", 10 + number))
        address = SUBNET.replace("0/24", str(last))
        machines.append(Machine(name, address, system, "bare-cpu" if kind in OTHERS else kind))
    return machines


def _build_images(client: docker.DockerClient, machines: list[Machine]) -> None:
    """Build what these machines need. The two systems build side by side, since each keeps only one core busy."""
    used = list(dict.fromkeys(machine.system for machine in machines))
    stages = {system: ["vendors"] for system in used}
    stages.setdefault(OLDER, []).append("services")

    def build(system: System) -> None:
        for stage in stages[system]:
            images.build(client, stage, system)

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, stages))
    for system in used:
        apt.build_repositories(client, system)


def _start(
    client: docker.DockerClient,
    name: str,
    image: str,
    address: str,
    environment: dict[str, str],
    is_cabled: bool = False,
    **options: Any,
) -> None:
    api = client.api
    options["binds"] = [
        f"{SOURCE}/standins:/opt/lab:ro",
        f"{apt.folder()}:/srv/apt:ro",
        *options.get("binds", []),
    ]
    host_config = api.create_host_config(network_mode=NAME, dns=["127.0.0.1"], **options)
    host_config.update(MaskedPaths=[], ReadonlyPaths=[])
    network = api.create_networking_config({NAME: api.create_endpoint_config(ipv4_address=address)})
    container = api.create_container(
        image,
        name=f"{NAME}.{name}",
        hostname=name,
        labels=[NAME],
        environment=environment,
        volumes=["/var/lib/docker", "/var/lib/containerd"],
        host_config=host_config,
        networking_config=network,
    )
    if is_cabled:
        api.connect_container_to_network(container, LINK)
    api.start(container)


def _listens(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), timeout=1).close()
    except OSError:
        return False
    return True


def container(name: str) -> Any:
    return engine.start().containers.get(f"{NAME}.{name}")


def system_of(name: str) -> System:
    variables = dict(each.split("=", 1) for each in container(name).attrs["Config"]["Env"])
    return systems.named(variables["LAB_SYSTEM"])


def await_boot(name: str) -> None:
    def booted() -> bool:
        try:
            return container(name).exec_run("systemctl is-system-running").output.strip() in (b"running", b"degraded")
        except docker.errors.APIError:
            return False

    wait_for(f"{name} to boot", booted, 180)


def await_services() -> None:
    for port in (5000, 5443, 8080, 8081, 8082):
        wait_for(f"the lab's port {port}", lambda: _listens(SERVICES, port))  # noqa: B023


def _remove_containers(client: docker.DockerClient) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda each: each.remove(force=True, v=True), client.containers.list(all=True, filters={"label": NAME})
            )
        )


def _write_inventory(
    machines: list[Machine], engine_name: str, variables: dict[str, Any], first_host_is_in: list[str], link: bool
) -> None:
    ssh = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR -o IdentitiesOnly=yes"
    shared = {
        "ansible_user": "lab",
        "ansible_ssh_private_key_file": str(STATE / "key"),
        "ansible_ssh_common_args": f"{ssh} -o ServerAliveInterval=3",
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_pipelining": True,
        "sparkfleet_hf_endpoint": HUB,
        "sparkfleet_ollama_registry": f"http://{REGISTRY}",
        "sparkfleet_registries": {REGISTRY: {"insecure": True}},
        "sparkfleet_cuda_repository": f"{APT}/cuda",
        "sparkfleet_docker_repository": f"{APT}/docker",
        "sparkfleet_toolkit_repository": f"{APT}/toolkit",
        **variables,
    }
    hosts: dict[str, Any] = {machine.name: {"ansible_host": machine.address} for machine in machines}
    for machine in machines:
        if link and machine.serves:
            own = LINK_SUBNET.replace("0/24", f"{int(machine.address.rpartition('.')[2]) + 100}/24")
            hosts[machine.name]["sparkfleet_link"] = {"interfaces": ["enp1s0f1np1"], "addresses": [own]}
    model = {**MODELS[engine_name], "image": f"{REGISTRY}/lab/{engine_name}:nightly"}
    groups: dict[str, Any] = {
        group: {"hosts": {name: hosts.pop(name)}} for name, group, _ in OTHERS.values() if name in hosts
    }
    groups = {"lab": {"hosts": hosts, "vars": {"sparkfleet_models": {"smol": model}}}, **groups}
    groups |= {group: {"hosts": {"lab-01": None}} for group in first_host_is_in}
    INVENTORY.write_text(yaml.safe_dump({"all": {"vars": shared, "children": groups}}, sort_keys=False))


def _create_networks(client: docker.DockerClient, link: bool) -> None:
    for network, subnet, mtu in ((NAME, SUBNET, 1500), (LINK, LINK_SUBNET, 9000))[: 1 + link]:
        if network not in [each.name for each in client.networks.list()]:
            ipam = docker.types.IPAMConfig(pool_configs=[docker.types.IPAMPool(subnet)])
            client.networks.create(
                network, internal=True, ipam=ipam, options={"com.docker.network.driver.mtu": str(mtu)}
            )


def _start_host(client: docker.DockerClient, machine: Machine, link: bool) -> None:
    _start(
        client,
        machine.name,
        images.build(client, machine.stage, machine.system),
        machine.address,
        {
            "container": "docker",
            "LAB_MACHINE": machine.kind.replace("bare-cpu", "cpu"),
            "LAB_SYSTEM": machine.system.name,
            "LAB_SSH_KEY": (STATE / "key.pub").read_text().strip(),
            "LAB_REGISTRY": REGISTRY,
            "LAB_APT": APT,
        },
        is_cabled=link and machine.serves,
        cap_add=CAPABILITIES,
        security_opt=["seccomp=unconfined", "apparmor=unconfined"],
        cgroupns="private",
        tmpfs={"/run": "exec,mode=755", "/run/lock": ""},
        # So that a reboot comes back.
        restart_policy={"Name": "unless-stopped"},
    )


def up(
    wanted: list[str],
    engine_name: str,
    variables: dict[str, Any] | None = None,
    cache: bool = False,
    link: bool = False,
    monitor: bool = False,
    system: System | None = None,
) -> None:
    """Start fresh hosts lab-01 and so on, in place of any that are up.

    Each is `cpu`, `bare-cpu`, one of OTHERS or a machine of standins/machine.py. It has the lab's system, unless its
    name starts with another, as in `current-cpu`. The lab's system also chooses the version of llama.cpp.
    """
    system = system or systems.chosen()
    machines = lay_out(wanted, system)
    require({"ssh": "openssh-client", "ssh-keygen": "openssh-client"})
    CACHE.mkdir(parents=True, exist_ok=True)
    client = engine.start()
    _build_images(client, machines)
    engines.publish(client, engine_name, system=system)
    weights.publish(engine_name)
    _remove_containers(client)
    shutil.rmtree(STATE, ignore_errors=True)
    STATE.mkdir()
    systems.record(system)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", STATE / "key")
    _create_networks(client, link)
    stores = [f"{registry.STORAGE}:/srv/registry:ro", f"{weights.FOLDER}:/srv/hub:ro"]
    _start(client, "services", images.build(client, "services"), SERVICES, {"LAB_ADDRESS": SERVICES}, binds=stores)
    for machine in machines:
        _start_host(client, machine, link)
    _write_inventory(
        machines, engine_name, variables or {}, ["caches"] * cache + ["sparkfleet_monitors"] * monitor, link
    )
    await_services()
    for machine in machines:
        await_boot(machine.name)


def down() -> None:
    if client := engine.running():
        _remove_containers(client)
        for network in [each for each in client.networks.list() if each.name in (NAME, LINK)]:
            network.remove()
        engine.stop()
    shutil.rmtree(STATE, ignore_errors=True)
