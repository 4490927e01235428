"""Reboots and system updates of two hosts with real llama.cpp, behind a gateway. The kernels are stand-ins."""

import itertools
from contextlib import contextmanager

import docker
import pytest

from lab import updates
from lab.clients import ask, client, steady_load
from lab.common import wait_for
from lab.user import Lab

KERNELS = (f"6.12.{number}+deb13-amd64" for number in itertools.count(60))
SERVERS = ("--yes", "--limit", "lab")


@pytest.fixture(scope="module", autouse=True)
def deployed_with_grub():
    (lab := Lab()).site()
    for host in lab.hosts:
        updates.install_grub(host)


def boots(lab):
    return [host.sh("cat /proc/sys/kernel/random/boot_id") for host in lab.hosts]


def kernels(lab):
    return [host.sh("cat /run/lab/uname").split()[0] for host in lab.hosts]


def is_pinned(host):
    return host.succeeds("test -e /etc/default/grub.d/zz-sparkfleet.cfg")


def has_another_engine(host, container):
    try:
        return host.succeeds(f"grep -v {container} /run/sparkfleet/servers/smol/container")
    except docker.errors.APIError:
        return False  # it is rebooting


@contextmanager
def no_request_lost(lab):
    with steady_load(client(lab.named["lab-gw"].address)) as answers:
        yield answers
    lost = [each for each in answers if each.trouble]
    print(f"{len(lost)} of {len(answers)} requests lost")
    assert lost == []


@pytest.fixture
def kernel(lab):
    """A name for a new kernel, which is taken away again where it is not running."""
    yield (name := next(KERNELS))
    for host, running in zip(lab.hosts, kernels(lab), strict=True):
        if running != name:
            host.sh("rm -f /etc/default/grub.d/zz-sparkfleet.cfg /run/reboot-required")
            updates.remove_kernel(host, name)


def test_a_reboot_loses_no_request(lab):
    before = boots(lab)
    assert "Add --yes" in lab.cli("reboot", ok=False)
    assert "Order: lab-01 (canary); then lab-02; then lab-gw" in lab.cli("reboot", "--check")
    assert boots(lab) == before
    with no_request_lost(lab):
        text = lab.cli("reboot", *SERVERS)
    print(text)
    assert not set(boots(lab)) & set(before)
    assert lab.status()["exit"] == 0


def test_a_gateway_comes_back_from_its_reboot(lab):
    assert "get no answer while it reboots" in lab.cli("reboot", "--yes", "--limit", "lab-gw")
    wait_for("an answer", lambda: "Paris" in ask(client(lab.named["lab-gw"].address)).text)


def test_an_update_loses_no_request_and_keeps_the_new_kernel(lab, kernel):
    for host in lab.hosts:
        updates.offer_kernel(host, kernel)
    with no_request_lost(lab):
        print(lab.cli("update-os", *SERVERS))
    assert kernels(lab) == [kernel, kernel]
    assert not any(map(is_pinned, lab.hosts))
    before = boots(lab)
    assert "up to date" in lab.cli("update-os", "--yes")
    assert boots(lab) == before


def test_a_kernel_with_no_module_is_not_booted_even_by_a_power_cut(lab, node, kernel):
    before, running = boots(lab), kernels(lab)
    for host in lab.hosts:
        updates.offer_kernel(host, kernel, has_module=False)
    with no_request_lost(lab):
        print(text := lab.cli("update-os", *SERVERS, ok=False))
    assert f"the kernel {kernel} has no NVIDIA module, so it was not booted" in text
    assert boots(lab) == before
    assert not lab.hosts[1].succeeds(f"test -e /boot/vmlinuz-{kernel}")
    assert "has no NVIDIA module" in lab.cli("reboot", *SERVERS, ok=False)
    node.reboot(clean=False)
    assert kernels(lab) == running
    wait_for("an answer", node.answer)


def test_a_kernel_on_which_the_gpu_fails_is_left_again_and_stops_the_rest(lab, node, kernel):
    before, running = boots(lab), kernels(lab)
    for host in lab.hosts:
        updates.offer_kernel(host, kernel, loads=False)
    with no_request_lost(lab):
        print(text := lab.cli("update-os", *SERVERS, ok=False))
    assert f"on the kernel {kernel}, the GPU does not work" in text
    assert (kernels(lab), boots(lab)[1]) == (running, before[1])
    assert is_pinned(node)
    assert "Paris" in node.answer()


def test_a_host_whose_server_fails_afterwards_stops_the_rest(lab, node, kernel):
    before = boots(lab)
    unit = "[Service]\nExecStart=python3 -m http.server --bind 127.0.0.1 8000\n[Install]\nWantedBy=multi-user.target\n"
    node.write("/etc/systemd/system/in-the-way.service", unit)
    for host in lab.hosts:
        updates.offer_kernel(host, kernel, script="systemctl enable in-the-way")
    try:
        with no_request_lost(lab):
            print(text := lab.cli("update-os", *SERVERS, ok=False))
        assert "error: lab-01: smol: port 8000 is held" in text
        assert "it could not be brought back into service" in text
        assert boots(lab)[1] == before[1]
        assert "it has the last healthy replica" in lab.cli("reboot", "--yes", "--limit", "lab-02", ok=False)
    finally:
        node.sh("systemctl disable --now in-the-way")
        lab.cli("start")


@pytest.mark.parametrize("command", ["reboot", "systemctl restart docker"])
def test_a_command_typed_on_the_host_drains_it(lab, node, command):
    container = node.container()["Id"]
    with no_request_lost(lab) as answers:
        wait_for("requests to it", lambda: any(each.replica == node.name for each in answers))
        node.sh(f"systemd-run --on-active=1 --timer-property=AccuracySec=100ms {command}")
        wait_for("a new engine", lambda: has_another_engine(node, container), 120)
        count = len(answers)
        wait_for("its return", lambda: any(each.replica == node.name for each in answers[count:]), 120)
