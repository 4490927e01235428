import pytest

from lab import engine, engines
from lab.common import wait_for

SAME_BOOT = "cmp /root/boot /proc/sys/kernel/random/boot_id"
GPU = "GPU-0a1b2c3d-0000-4000-8000-000000000000"


@pytest.fixture
def meddling(lab):
    """For a test that changes the stand-in GPUs, the kernels or the release. Afterwards they are as they were."""
    for host in lab.hosts:
        host.sh("cp /run/lab/cards /root/")
    yield
    for host in lab.hosts:
        host.sh("cp /root/cards /run/lab/; : > /run/lab/apps; rm -f /boot/vmlinuz-6.12.99* /etc/ssh/ssh_host_old*")
    lab.restore()
    lab.site()


def test_the_bare_host_went_through_a_reboot_to_a_server_with_its_device(node):
    assert not node.succeeds("grep -q docker /root/status")
    assert not node.succeeds(SAME_BOOT)
    assert "Paris" in node.answer()
    assert node.container()["HostConfig"]["DeviceRequests"][0]["Driver"] == "cdi"
    assert node.succeeds("docker exec sparkfleet-smol test -c /dev/nvidia0")


def test_the_spark_keeps_its_packages_and_gets_the_guard(lab):
    spark = lab.hosts[1]
    assert spark.succeeds(f"cmp /root/status /var/lib/dpkg/status && diff -r /root/apt /etc/apt && {SAME_BOOT}")
    assert spark.infra.service("sparkfleet-guard").is_running
    assert "Paris" in spark.answer()
    assert any(line.startswith("MAX_JOBS=") for line in spark.container()["Config"]["Env"])


def test_each_host_runs_its_own_architectures_digest(lab):
    digests = engines.publish(engine.start(), "fake")
    for host, architecture in zip(lab.hosts, ("amd64", "arm64"), strict=True):
        assert digests[architecture] in host.sh(f"docker inspect {host.container()['Image']}")


def test_someone_elses_server_on_the_gpu_is_named_and_nothing_is_downloaded(lab, node, meddling):
    pid = node.sh("systemd-run -q -u theirs sleep 600; systemctl show theirs -P MainPID")
    node.sh(f"sed -i s/32100/2100/ /run/lab/cards; echo '{pid}, {GPU}, 30000' > /run/lab/apps")
    weights = node.sh("ls /var/lib/sparkfleet/weights")
    lab.override("lab-01", engine="vllm", args={"gpu-memory-utilization": 0.85})
    text = lab.site(ok=False)
    doctor = lab.cli("doctor")
    assert f"needs 27.1 GiB of memory and 2.1 GiB is free: sleep (process {pid}) holds 29.3 GiB" in text
    assert f"sleep (process {pid}) 29.3 GiB" in doctor
    assert node.sh("ls /var/lib/sparkfleet/weights") == weights


def test_a_start_waits_until_the_memory_has_come_back(lab, node, meddling):
    lab.override("lab-01", engine="vllm", args={"gpu-memory-utilization": 0.85, "fake-stop-seconds": 2}, gpus=[0])
    lab.site()
    lab.override("lab-01", engine="vllm", args={"gpu-memory-utilization": 0.8}, gpus=[0])
    run = lab.start_site()
    wait_for("the stop", lambda: node.succeeds("grep -q '\"stop\"' /var/lib/sparkfleet/state.json"))
    node.sh("sed -i s/32100/2100/ /run/lab/cards")
    wait_for("the wait", lambda: node.succeeds("grep -q 'needs 25.5 GiB' /run/sparkfleet/servers/smol/status.json"))
    assert node.sh("docker ps -q") == ""
    node.sh("cp /root/cards /run/lab/")
    assert run.communicate()[0].count("changed=1") == 1
    assert node.container()["HostConfig"]["DeviceRequests"][0]["DeviceIDs"] == ["nvidia.com/gpu=0"]


def test_a_server_comes_back_after_a_reboot_beside_toolkit_1_19_0s_unit(node):
    assert "multi-user.target" in node.sh("systemctl show nvidia-cdi-refresh -P After")
    node.reboot()
    wait_for("an answer", node.answer)
    assert "ordering cycle" not in node.sh("journalctl -b")


def test_a_gpu_with_a_stuck_clock_is_noticed_under_load(lab, meddling):
    lab.hosts[1].sh("sed -i s/2400/700/ /run/lab/cards")
    lab.override(args={"fake-token-ms": 9})
    assert "lab-02: smol: the check speed warned: The GPU ran at 700 of 3000 MHz under load" in lab.site()


def test_a_serving_host_with_mismatched_libraries_is_rebooted_and_serves_again(lab, node):
    node.sh("cp /proc/sys/kernel/random/boot_id /root/boot")
    node.write("/run/lab/error", "Failed to initialize NVML: Driver/library version mismatch")
    lab.site()
    assert not node.succeeds(SAME_BOOT)
    assert "Paris" in node.answer()


def test_doctor_shows_the_fleet_and_its_problems_and_changes_nothing(lab, node, meddling):
    spark = lab.hosts[1]
    spark.write("/etc/ssh/ssh_host_old_key.pub", node.sh("cat /etc/ssh/ssh_host_ed25519_key.pub"))
    node.sh("touch /boot/vmlinuz-6.12.99+deb13-amd64 /root/mark")
    text, docker = lab.cli("doctor"), node.sh("docker version --format {{.Server.Version}}")
    for expected in ("NVIDIA GB10", "RTX 5090", "595.91.07", "1.20.0", docker, "41 C", "8000 sparkfleet-smol"):
        assert expected in text
    assert "lab-02: it shares its SSH host key with lab-01" in text
    assert "the newest kernel, 6.12.99+deb13-amd64, has no NVIDIA module" in text
    assert node.sh("find /etc /usr/local /var/lib/sparkfleet -newer /root/mark") == ""
