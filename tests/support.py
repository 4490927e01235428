"""Plans and host facts for tests that need neither Ansible nor a host."""

import json
from os import getpid
from pathlib import Path
from unittest import mock

from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.state import empty_state
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.fit import review
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import release
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.lockfile import Lock
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import roles
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import owner, planner
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.state import Run

ROOT = Path(__file__).parent.parent
GIB = 1 << 30
QWEN = {"recipe": "qwen3.6-35b-a3b"}
PLAIN = {"model": "org/model"}


def pinned():
    images = {
        name: {"digest": f"sha256:{digit * 64}", "size": 1, "cuda": "13.0.1"}
        for name, digit in (("amd64", "a"), ("arm64", "b"))
    }
    files = [
        {"path": "model.safetensors", "size": GIB, "hash": "c" * 64},
        {"path": "m.gguf", "size": GIB, "hash": "d" * 64},
    ]
    return Lock(
        images=dict.fromkeys(
            ("vllm/vllm-openai:nightly", "ghcr.io/ggml-org/llama.cpp:server-cuda13", "mirror.invalid/vllm:x"), images
        ),
        models={
            f"{name}@main": {"commit": "e" * 40, "files": files}
            for name in ("org/model", "nvidia/Qwen3.6-35B-A3B-NVFP4")
        },
    )


def plan(entry=None, folder=ROOT / "tests", lock=None, **variables):
    """One host's plan, and its findings."""
    findings = Findings()
    given = {"hardware": "dgx-spark", "models": {"m": entry}, **variables}
    return plan_fleet({"one": given}, folder, lock or pinned(), findings).hosts["one"], findings


def reviewed(entry, seen=None, hosts=1, lock=None, **variables):
    """The first host's plan after the fit planner and the traps, and the findings. Nothing is pinned."""
    findings, given = Findings(), {"hardware": "dgx-spark", "models": {"m": entry}, **variables}
    lock = lock or Lock()
    host = plan_fleet({f"h{number}": given for number in range(hosts)}, ROOT / "tests", lock, findings).hosts["h0"]
    review.review(host, lock, findings, seen)
    return host, findings


def argv(entry, **variables):
    host, findings = plan(entry, **variables)
    assert not findings.failed, findings.text()
    return host.models["m"].argv(pinned())


def rendered(entry, architecture="arm64", **variables):
    host, findings = plan(entry, **variables)
    assert not findings.failed, findings.text()
    return release.render(host, host.models["m"], architecture, host.hardware, pinned())


def card(driver="580.178.04", **changes):
    memory = {"total": 32 * GIB, "free": 31 * GIB}
    return {"index": 0, "uuid": "GPU-0", "name": "NVIDIA GeForce RTX 5090", "driver": driver, **memory, **changes}


def access(**changes):
    unpublished = {"version": "", "proven": False, "summary": "", "peers": {}, "intact": False}
    found = {"bundles": {name: dict(unpublished) for name in ("proxy", "relay", "connector")}, "accounts": []}
    found |= dict.fromkeys(("address", "haproxy", "certificate", "tunnel_key"), "")
    return found | {"ipv6": False, "unreached": {}, "host_keys": [], "paired": False, **changes}


def facts(os=(), driver=(), docker=(), packages=(), **changes):
    """A ready RTX 5090 on Ubuntu 24.04 that sparkfleet has never touched, with changes."""
    system = {"id": "ubuntu", "version": "24.04", "codename": "noble", "dgx": "", "machine": "x86_64"}
    system |= {"kernel": "6.8.0-51-generic", "desktop": False, "systemd": True, **dict(os)}
    module = {"version": "580.178.04", "signer": "Canonical Ltd. Kernel Module Signing", "open": True}
    gpu = {
        "cards": [card()],
        "error": "",
        "fault": "",
        "holders": [],
        "loaded": "580.178.04",
        "newest_kernel": system["kernel"],
    }
    gpu |= {"modules": {system["kernel"]: module}, "cdi": {"/var/run/cdi/nvidia.yaml": True}}
    gpu |= dict.fromkeys(("nouveau", "secure_boot", "run_installer", "awaits_reboot"), False)
    engine = {
        "installed": True,
        "snap": False,
        "silent": False,
        "version": "28.5.1",
        "cdi": True,
        "cgroup_driver": "systemd",
        "containers": [],
        "free": 500 * GIB,
    }
    return {
        "os": system,
        "boot": "another machine's",
        "pci": ["2b85"],
        "driver": gpu | dict(driver),
        "docker": engine | dict(docker),
        "packages": {"linux-image-generic": "6.8", "nvidia-container-toolkit-base": "1.20.0-1"}
        if packages == ()
        else packages,
        "apt_sources": {},
        "daemon_json": {"lacks": [], "error": ""},
        "memory": {"MemTotal": 120 * GIB, "MemAvailable": 115 * GIB},
        "files": dict.fromkeys(roles.WATCHED_FILES),
        "units": {unit: dict.fromkeys(("exists", "active", "enabled"), False) for unit in roles.WATCHED_UNITS},
        "state": empty_state(),
        **{
            key: []
            for key in ("largest", "missing_paths", "images", "weights", "previous", "blobs", "links", "overriding")
        },
        "access": access(),
        "link": None,
        "lock": None,
        "controller": None,
        "ways_back": [],
        "unread": [],
        "events": [],
        "damage": [],
        "free": 500 * GIB,
        "servers": {},
        "listeners": {},
        "activity": {},
        **changes,
    }


def begun(folder, *plain_hosts, arguments=(), findings=None, **hosts):
    """A run that has checked an inventory in which each host serves m. Some hosts have further variables."""
    hosts = {name: {} for name in plain_hosts} | hosts
    variables = {name: {"hardware": "dgx-spark", "models": {"m": PLAIN}, **own} for name, own in hosts.items()}
    args = {"mode": "deploy", "scope": "all", "upgrade": [], "locked": False, "options": {}, **dict(arguments)}
    fleet = planner.read_arguments(args, list(hosts), folder, owner.identify(getpid()), planner.Tags(["all"], [], []))
    run = Run(folder / "run")
    run.reset()
    planner.check(run, fleet, variables, findings or Findings(), lambda _: None)
    return run


def action(plugin, run, replies=None, check=False, target=None):
    """An action plugin in a task of the host a. `replies` answers its calls, whose names it keeps in `sent`."""

    def send(_module, arguments, **_):
        made.sent.append(arguments["call"])
        return {"reply": json.dumps(replies(arguments["call"], json.loads(arguments["request"])))}

    made = plugin.ActionModule.__new__(plugin.ActionModule)
    made.host, made.state, made.task_vars, made.sent = "a", run, {}, []
    made._task = mock.Mock(check_mode=check, diff=False, delegate_to=target)
    made._connection, made._low_level_execute_command = mock.Mock(), mock.Mock()
    made._is_pipelining_enabled = lambda _: False
    made._execute_module = mock.Mock(side_effect=send)
    made.own_plan = lambda: plan(PLAIN)[0]
    return made
