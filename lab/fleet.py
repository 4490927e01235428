"""Starts and removes the lab's hosts and services, and writes their inventory."""

import hashlib
import platform
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

import docker
import yaml
from packaging.requirements import Requirement

from . import engine, engines, images, registry, weights
from .common import APT, CACHE, HUB, NAME, REGISTRY, ROOT, SERVICES, SOURCE, STATE, SUBNET, require, run, say, wait_for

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


def _apt_repositories(client: docker.DockerClient) -> Path:
    patterns = ("image/Dockerfile", "standins/vendors.py", "standins/gpu/*", "standins/tokios/*.*")
    sources = [path for pattern in patterns for path in sorted(SOURCE.glob(pattern))]
    folder = CACHE / "apt" / hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    if not (folder / "complete").exists():
        say("building the vendors' apt repositories (once)")
        folder.mkdir(parents=True, exist_ok=True)
        volumes = [f"{SOURCE}/standins:/opt/lab:ro", f"{folder}:/srv/apt"]
        command = ["sh", "-c", "rm -rf /srv/apt/* && python3 /opt/lab/vendors.py"]
        client.containers.run(
            images.build(client, "services"), command, volumes=volumes, network_mode="none", remove=True
        )
    return folder


def fetch_wheels() -> None:
    """sparkfleet's libraries for the hosts' Python, at the locked versions, in their /srv/apt/wheels."""
    folder, python = (
        _apt_repositories(engine.start()) / "wheels",
        {"python_version": "3.13", "python_full_version": "3.13.5"},
    )
    locked = map(Requirement, (ROOT / "requirements.txt").read_text().splitlines())
    pins = [f"{each.name}{each.specifier}\n" for each in locked if not each.marker or each.marker.evaluate(python)]
    (constraints := STATE / "constraints.txt").write_text("".join(pins))
    platforms = [f"--platform=manylinux_2_{minor}_{platform.machine()}" for minor in (17, 28, 34)]
    options = [
        "--python-version=3.13",
        "--only-binary=:all:",
        *platforms,
        f"--platform=manylinux2014_{platform.machine()}",
    ]
    needs = [each for each in metadata.requires("sparkfleet") or [] if "extra ==" not in each]
    pip, shared = (sys.executable, "-m", "pip"), ("--constraint", str(constraints), "--find-links", str(folder))
    run(*pip, "wheel", *shared, "--wheel-dir", folder, "www-authenticate")  # published as source only
    run(*pip, "download", *options, *shared, "--dest", folder, *needs)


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
        f"{_apt_repositories(client)}:/srv/apt:ro",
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
        volumes=["/var/lib/docker"],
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
    addresses: dict[str, str], engine_name: str, variables: dict[str, Any], first_host_is_in: list[str], link: bool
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
    hosts: dict[str, Any] = {name: {"ansible_host": address} for name, address in addresses.items()}
    for name, address in addresses.items() if link else []:
        own = LINK_SUBNET.replace("0/24", f"{int(address.rpartition('.')[2]) + 100}/24")
        hosts[name] |= (
            {"sparkfleet_link": {"interfaces": ["enp1s0f1np1"], "addresses": [own]}} if name[4:].isdecimal() else {}
        )
    model = {**MODELS[engine_name], "image": f"{REGISTRY}/lab/{engine_name}:nightly"}
    groups: dict[str, Any] = {
        group: {"hosts": {name: hosts.pop(name)}} for name, group, _ in OTHERS.values() if name in hosts
    }
    groups = {"lab": {"hosts": hosts, "vars": {"sparkfleet_models": {"smol": model}}}, **groups}
    groups |= {group: {"hosts": {"lab-01": None}} for group in first_host_is_in}
    INVENTORY.write_text(yaml.safe_dump({"all": {"vars": shared, "children": groups}}, sort_keys=False))


def up(
    machines: list[str],
    engine_name: str,
    variables: dict[str, Any] | None = None,
    cache: bool = False,
    link: bool = False,
    monitor: bool = False,
) -> None:
    """Fresh hosts lab-01 and so on. Each is `cpu`, `bare-cpu`, one of OTHERS or a machine of standins/machine.py."""
    require({"ssh": "openssh-client", "ssh-keygen": "openssh-client"})
    CACHE.mkdir(parents=True, exist_ok=True)
    client = engine.start()
    engines.publish(client, engine_name)
    weights.publish(engine_name)
    _remove_containers(client)
    shutil.rmtree(STATE, ignore_errors=True)
    STATE.mkdir()
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", STATE / "key")
    for network, subnet, mtu in ((NAME, SUBNET, 1500), (LINK, LINK_SUBNET, 9000))[: 1 + link]:
        if network not in [each.name for each in client.networks.list()]:
            ipam = docker.types.IPAMConfig(pool_configs=[docker.types.IPAMPool(subnet)])
            client.networks.create(
                network, internal=True, ipam=ipam, options={"com.docker.network.driver.mtu": str(mtu)}
            )
    stores = [f"{registry.STORAGE}:/srv/registry:ro", f"{weights.FOLDER}:/srv/hub:ro"]
    _start(client, "services", images.build(client, "services"), SERVICES, {"LAB_ADDRESS": SERVICES}, binds=stores)
    addresses = {}
    for number, machine in enumerate(sorted(machines, key=lambda each: each in OTHERS), 1):
        name, _, last = OTHERS.get(machine, (f"lab-{number:02}", "", 10 + number))
        addresses[name] = address = SUBNET.replace("0/24", str(last))
        machine = "bare-cpu" if machine in OTHERS else machine
        _start(
            client,
            name,
            images.build(client, "bare" if machine.startswith("bare-") else "host"),
            address,
            {
                "container": "docker",
                "LAB_MACHINE": machine.replace("bare-cpu", "cpu"),
                "LAB_SSH_KEY": (STATE / "key.pub").read_text().strip(),
                "LAB_REGISTRY": REGISTRY,
                "LAB_APT": APT,
            },
            is_cabled=link and name[4:].isdecimal(),
            cap_add=CAPABILITIES,
            security_opt=["seccomp=unconfined", "apparmor=unconfined"],
            cgroupns="private",
            tmpfs={"/run": "exec,mode=755", "/run/lock": ""},
            # So that a reboot comes back.
            restart_policy={"Name": "unless-stopped"},
        )
    _write_inventory(
        addresses, engine_name, variables or {}, ["caches"] * cache + ["sparkfleet_monitors"] * monitor, link
    )
    await_services()
    for name in addresses:
        await_boot(name)


def down() -> None:
    if client := engine.running():
        _remove_containers(client)
        for network in [each for each in client.networks.list() if each.name in (NAME, LINK)]:
            network.remove()
        engine.stop()
    shutil.rmtree(STATE, ignore_errors=True)
