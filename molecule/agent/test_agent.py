import pytest

from lab.user import UNIT

UNIT_FILE = "/etc/systemd/system/sparkfleet-server@.service"


def test_the_program_runs(node):
    assert "no model smol here" in node.infra.run("sparkfleet-host key smol").stderr


def test_systemd_accepts_the_units_and_recovery_runs_at_boot(node):
    assert node.sh("systemd-analyze verify sparkfleet-server@x.service sparkfleet-recover.service 2>&1") == ""
    assert node.infra.service("sparkfleet-recover").is_enabled


def test_a_hand_edit_is_shown_and_undone(lab, node):
    node.sh(f"sed -i s/RestartSec=3/RestartSec=77/ {UNIT_FILE}")
    assert "-RestartSec=77" in lab.converge("--check", "--diff")
    assert node.infra.file(UNIT_FILE).contains("RestartSec=77")
    lab.converge()
    assert not node.infra.file(UNIT_FILE).contains("RestartSec=77")


def test_a_roles_tag_runs_that_role_and_no_other(lab, node):
    node.sh(f"sed -i s/RestartSec=3/RestartSec=77/ {UNIT_FILE}")
    lab.set(docker_daemon={"max-concurrent-downloads": 5})
    assert "tags leave work undone for: agent" in lab.site("--tags", "docker")
    assert node.infra.file("/etc/docker/daemon.json").contains("max-concurrent-downloads")
    assert node.infra.file(UNIT_FILE).contains("RestartSec=77")
    assert "lab-01: prepared agent\n" in lab.site("--tags", "prepare")
    assert not node.infra.file(UNIT_FILE).contains("RestartSec=77")


@pytest.mark.full
@pytest.mark.parametrize("command", ["doctor", "status", "plan"])
def test_a_declared_gpu_that_is_absent_is_explained(lab, command):
    lab.set(hardware="rtx-5090")
    text = lab.cli(command, ok=False)
    assert "the host has no NVIDIA GPU" in text
    assert "NoneType" not in text


@pytest.mark.full
def test_needrestart_leaves_a_server_running_after_an_update_of_libc(lab, node):
    if not node.is_current:
        pytest.skip("only the current system has needrestart")
    lab.site()
    node.sh("systemd-run --unit bystander python3 -c 'import time; time.sleep(600)'")
    server, bystander = node.process_of(UNIT), node.process_of("bystander")
    # As dpkg does it.
    node.sh("cd /usr/lib/*-linux-gnu && cp -p libc.so.6 libc.new && mv libc.new libc.so.6")
    node.sh("needrestart -r a")
    assert node.process_of("bystander") != bystander
    assert node.process_of(UNIT) == server
    node.sh("systemctl stop bystander")


def test_the_caretaker_runs_and_only_root_reads_its_settings(node):
    assert node.infra.service("sparkfleet-caretaker").is_running
    assert node.infra.service("sparkfleet-caretaker").is_enabled
    assert node.infra.file("/etc/sparkfleet/caretaker.json").mode == 0o600
