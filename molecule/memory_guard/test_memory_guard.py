import pytest

from lab.common import wait_for
from lab.user import UNIT

pytestmark = pytest.mark.usefixtures("deployed")

# Feeds falling readings, and prints whether the engine outlived those above the floor, and how long the one below.
FALL = """
import os, subprocess, time
real = open("/proc/meminfo").read().splitlines()
def feed(gib):
    lines = [f"MemAvailable: {int(gib * 2**20):12} kB" if "MemAvailable" in line else line for line in real]
    os.pwrite(fake, "\\n".join(lines).encode(), 0)
def alive():
    return os.path.exists(f"/proc/{pid}")
fake = os.open("/run/meminfo", os.O_WRONLY | os.O_CREAT)
feed(20)
pid = int(subprocess.check_output(["pgrep", "-x", "llama-server"]))
subprocess.run(["mount", "--bind", "/run/meminfo", "/proc/meminfo"], check=True)
for gib in (16, 8, 5, 4.1):
    feed(gib)
    time.sleep(0.3)
survived, began = alive(), time.monotonic()
feed(3.9)
while alive() and time.monotonic() - began < 10:
    time.sleep(0.005)
print(survived, time.monotonic() - began)
subprocess.run(["umount", "--lazy", "/proc/meminfo"], check=True)
"""


def test_the_guard_runs_and_sshd_is_protected(node):
    assert node.infra.service("sparkfleet-guard").is_running
    assert node.infra.service("sparkfleet-guard").is_enabled
    assert node.sh("systemctl show ssh -P MemoryMin") == str(64 << 20)


def test_it_stops_a_real_server_within_a_second_and_the_next_run_says_why(lab, node):
    node.write("/root/fall.py", FALL)
    survived, seconds = node.sh("python3 /root/fall.py").split()
    print(f"the guard took {float(seconds):.2f} s")
    assert survived == "True"
    assert float(seconds) < 1
    wait_for("the restart", node.answer)
    assert "the memory guard stopped it: 3.9 GiB was available, below the floor of 4.0 GiB" in lab.site()


@pytest.mark.full
@pytest.mark.parametrize(("step", "context"), [("start", 1024), ("verify", 1280)])
def test_a_release_that_it_stopped_is_not_repeated(lab, node, step, context):
    lab.override(args={"ctx-size": context})
    run = lab.start_site()
    wait_for(
        f"the step {step}", lambda: node.succeeds(f"grep -qE 'step.: .({step}|verify)' /var/lib/sparkfleet/state.json")
    )
    node.report_memory(3_000_000)
    wait_for("the guard", lambda: node.succeeds("grep -q 'memory guard' /var/lib/sparkfleet/state.json"))
    node.report_memory(None)
    text = run.communicate()[0]
    assert "the memory guard stopped it" in text
    assert "is quarantined" in text
    assert node.infra.service(UNIT).is_running


def test_it_can_be_turned_off(lab, node):
    lab.set(memory_guard=False)
    lab.converge()
    assert not node.succeeds("pgrep -f 'sparkfleet-host [g]uard'")
    assert not node.infra.file("/etc/systemd/system/sparkfleet-guard.service").exists
