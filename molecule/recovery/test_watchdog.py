import time

import pytest

from lab.common import wait_for
from lab.user import UNIT

QUICK = {"interval_seconds": 0.5, "stall_seconds": 2, "restarts": 2}


@pytest.fixture(autouse=True)
def _quick_watchdog(lab, node):
    lab.site()
    lab.override(watchdog=QUICK)
    assert "checked" in lab.site()
    node.sh(f"systemctl restart {UNIT}")  # rather than wait out the old interval
    wait_for("an answer", node.answer)


def test_a_frozen_engine_is_replaced(lab, node):
    frozen = node.container()["Id"]
    node.sh("pkill -STOP -x llama-server")
    wait_for("a new container", lambda: node.succeeds(f"docker ps -q --no-trunc | grep -v {frozen}"))
    wait_for("an answer", node.answer)
    assert "the watchdog ended it: no tokens for 2 s" in lab.site()


def test_a_saturated_server_is_left_alone(lab, node):
    busy = node.container()["Id"]
    node.keep_busy(tokens=2500)
    time.sleep(8)
    assert not node.succeeds(
        'curl -m 1 -H @/run/sparkfleet/smol.header -d \'{"prompt": "x"}\' http://127.0.0.1:8000/v1/completions'
    )
    wait_for("an answer", node.answer)
    assert node.container()["Id"] == busy


def test_a_crash_loop_with_exit_status_0_ends_at_the_budget_and_says_so(lab, node):
    # On probation, the host would go back to the release before.
    lab.set(probation_hours=0)
    lab.override(watchdog=QUICK, args={"fake-life-seconds": 3})
    assert "is out of service while it restarts" in lab.site()
    wait_for("the end", lambda: node.succeeds(f"systemctl is-failed {UNIT}"))
    assert node.sh(f"journalctl -u {UNIT} | grep -c argv:.*fake-life-seconds") == "3"
    said = " ".join(lab.cli("doctor", ok=False).split())
    assert "exited with status 0; it stays stopped, as its budget of 2 restarts is spent" in said
    node.reboot()
    wait_for("the refusal", lambda: node.succeeds(f"systemctl is-failed {UNIT}"))
    assert node.sh("docker ps -q") == ""
