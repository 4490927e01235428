import secrets

import pytest

from lab import engine, engines
from lab.common import REGISTRY, wait_for
from lab.user import UNIT


def publish_tonight(*env):
    return engines.publish(engine.start(), "fake", "lab/moving:nightly", env)["amd64"]


def new_night():
    return f"NIGHT={secrets.token_hex(4)}"


@pytest.fixture(autouse=True)
def first_night(lab):
    """Every host serves an image that is this test's own, and is neither held nor stopped."""
    lab.override(image=f"{REGISTRY}/lab/moving:nightly")
    states = [host.state() for host in lab.hosts if host.succeeds("test -e /var/lib/sparkfleet/state.json")]
    for mark, command in (("hold", "unhold"), ("stopped", "start")):
        if any(state[mark] for state in states):
            lab.cli(command)
    publish_tonight(night := new_night())
    lab.cli("upgrade")
    return night


def runs(host, night):
    return night in host.container()["Config"]["Env"]


def images(host):
    return host.sh("docker images --digests")


def test_a_run_stays_on_its_pin_and_a_bad_upgrade_is_not_kept(lab):
    lock, before = lab.lock.read_text(), lab.containers()
    publish_tonight(new_night(), "FAKE_FAULT=garbage")
    assert lab.site().count("changed=0") == 2
    assert "The upgrade was not kept" in lab.cli("upgrade", ok=False)
    assert lab.lock.read_text() == lock
    assert lab.hosts[1].container()["Id"] == before[1]
    assert events(lab)[-2:] == ["deployed", "failed"]
    assert "argv: " in lab.cli("logs", "--model", "smol")
    assert "failed release" in lab.cli("logs", "--failed")


def events(lab):
    lines = lab.cli("history", "-l", "lab-01").splitlines()
    found = [line.split("UTC")[1].split("  ")[1] for line in lines if "UTC" in line]
    # A host prunes by itself before a download.
    return [each for each in found if each != "pruned"]


def test_a_good_upgrade_is_kept_and_its_rollback_holds_until_it_is_lifted(lab, node, first_night):
    digest = publish_tonight(second_night := new_night())
    assert "The canaries passed" in lab.cli("upgrade")
    assert digest in lab.lock.read_text()
    assert all(runs(host, second_night) for host in lab.hosts)

    lab.cli("rollback")
    assert runs(node, first_night)
    held = lab.containers()
    assert "`sparkfleet unhold` ends that" in lab.site()
    lab.cli("rollback", ok=False)
    assert lab.containers() == held
    lab.cli("unhold")
    lab.site()
    assert runs(node, second_night)
    assert events(lab)[-5:] == ["deployed", "deployed", "rolled back", "unheld", "deployed"]


def test_stopped_servers_stay_stopped_until_they_are_started(lab, node):
    lab.cli("stop", "-l", "lab-01")
    node.reboot()
    wait_for("the unit to give up", lambda: node.succeeds(f"systemctl show {UNIT} -P ActiveState | grep -qx inactive"))
    assert "`sparkfleet start` ends that" in lab.site()
    assert node.sh("docker ps -q") == ""
    assert "Paris" in lab.hosts[1].answer()
    lab.cli("start")
    assert "Paris" in node.answer()


def pull_as_the_user(host):
    """An image that the user has pulled, and that has sparkfleet's tag too."""
    digest = publish_tonight("MINE=1")
    host.sh(f"docker pull {REGISTRY}/lab/moving@{digest}")
    host.sh(f"docker tag {REGISTRY}/lab/moving@{digest} sparkfleet.local/engine:{digest[7:]}")
    return digest


def test_prune_keeps_the_current_release_the_one_before_and_the_users_own(lab, node, first_night):
    gone, kept = [publish_tonight(first_night), publish_tonight(new_night(), "FAKE_FAULT=garbage")], []
    lab.cli("upgrade", "-l", "lab-01", ok=False)
    for _ in range(2):
        kept.append(publish_tonight(new_night()))
        lab.cli("upgrade", "-l", "lab-01")
    kept.append(pull_as_the_user(node))
    node.sh("cd /var/lib/sparkfleet/weights && mkdir mine 0123456789abcdef")
    # The failed one went before the last download.
    assert [digest in images(node) for digest in gone] == [True, False]
    lab.cli("prune")
    assert not any(digest in images(node) for digest in gone)
    assert all(digest in images(node) for digest in kept)
    # rmdir fails unless the user's folder is still there.
    assert node.succeeds("cd /var/lib/sparkfleet/weights && rmdir mine && test ! -e 0123456789abcdef")
    lab.cli("rollback")
    assert "Paris" in node.answer()


def test_a_lock_from_another_machine_holds_until_it_is_freed(lab, node):
    lease = (
        '{"format": 1, "run": "x", "by": "ci@elsewhere", "at": "noon", "machine": "other", "pid": 1, "expires": 1e11}'
    )
    node.write("/var/lib/sparkfleet/rollout-lock.json", lease)
    assert "ci@elsewhere, since noon" in lab.cli("unhold", ok=False)
    lab.cli("unlock")
    lab.cli("unhold")


def test_uninstall_leaves_nothing_of_its_own(lab, node):
    assert "--yes" in lab.cli("uninstall", ok=False)
    pull_as_the_user(node)
    lab.cli("uninstall", "--yes")
    for host in lab.hosts:
        assert host.sh("docker ps -aq; find /etc /usr/local /var/lib -maxdepth 4 -name 'sparkfleet*'") == ""
    assert lab.hosts[1].sh("docker images -q") == ""
    assert node.sh("docker images -q") != ""
