"""What a run does around a switch: hooks, locks, tags, sudo and an upgrade's pins."""

import json
import secrets
from importlib.metadata import version

import pytest
import yaml
from packaging.version import Version

from lab import engine, engines, fleet
from lab.common import REGISTRY, ROOT, STATE, wait_for
from lab.user import PROGRAMS, execute

LEASE = "/var/lib/sparkfleet/rollout-lock.json"
FAILS = {"name": "Tell the balancer", "ansible.builtin.command": "ls /absent"}


@pytest.fixture(autouse=True)
def _no_trace(lab):
    for host in lab.hosts:
        host.sh("rm -f /run/trace")


def change(lab, **entry):
    lab.override(env={"RELEASE": secrets.token_hex(4), **entry.pop("env", {})}, **entry)


def traces(text):
    return {"ansible.builtin.lineinfile": {"path": "/run/trace", "line": text, "create": True}}


def trace(host):
    return host.sh("cat /run/trace 2> /dev/null || true")


def hooks(lab, **tasks):
    """Gives every host all three hooks. Each leaves a trace, and then does the task that is given for it."""
    lines = {
        "before_switch": "before {{ serve_changes.smol }}",
        "after_switch": "after",
        "on_failure": "failure: {{ serve_failure.splitlines()[0] }}",
    }
    for name, line in lines.items():
        (STATE / f"{name}.yml").write_text(yaml.safe_dump([traces(line), *([tasks[name]] if name in tasks else [])]))
    lab.set(hooks={name: f"{name}.yml" for name in lines})


def is_locked(lab):
    return any(host.succeeds(f"test -e {LEASE}") for host in lab.hosts)


def test_hooks_run_around_each_switch_and_not_without_one(lab):
    running = {"ansible.builtin.shell": "docker inspect -f '{{ '{{.Id}}' }}' sparkfleet-smol >> /run/trace"}
    hooks(lab, before_switch=running, after_switch=running)
    before = lab.containers()
    change(lab)
    lab.site()
    expected = [f"before changed\n{old}\nafter\n{new}" for old, new in zip(before, lab.containers(), strict=True)]
    assert [trace(host) for host in lab.hosts] == expected
    assert "before_switch" not in lab.site()


def test_a_failed_before_switch_leaves_the_host_as_it_was_even_if_on_failure_fails_too(lab, node):
    hooks(lab, before_switch=FAILS, on_failure={"ansible.builtin.fail": {"msg": "the pager is off"}})
    before = lab.containers()
    change(lab)
    text = lab.cli("deploy", ok=False)
    assert "error: lab-01: the hook before_switch failed at `Tell the balancer`" in text
    assert "the pager is off" in text.strip().splitlines()[-1]
    assert trace(node).startswith("before changed\nfailure: the hook before_switch failed")
    assert (lab.containers(), trace(lab.hosts[1]), is_locked(lab)) == (before, "", False)


@pytest.mark.full
def test_the_role_alone_runs_on_failure_for_a_bad_release_and_fails(lab, node):
    hooks(lab)
    change(lab, env={"FAKE_FAULT": "garbage"})
    play = ROOT / "molecule/serve/converge.yml"
    options = ["-i", fleet.INVENTORY, "--limit", "lab-01", "--tags", "serve"]
    assert "is back, and verified" in execute(PROGRAMS / "ansible-playbook", play, *options, ok=False, cwd=ROOT).text
    assert trace(node).startswith("before changed\nfailure: smol: ")
    assert "Paris" in node.answer()


@pytest.mark.parametrize("tag", ["image", pytest.param("weights", marks=pytest.mark.full)])
def test_a_failure_under_a_staging_tag_is_reported_and_gives_back_the_lock(lab, tag):
    if tag == "image":
        engines.publish(engine.start(), "fake", "lab/unfetched:nightly", (f"RELEASE={secrets.token_hex(4)}",))
        lab.override(image=f"{REGISTRY}/lab/unfetched:nightly")
        lab.cli("pin")
    else:
        lab.set(data_dir="/srv/empty")
    lab.set(stall_seconds=2)
    with lab.registry_and_hub_off():
        text = lab.site("--tags", tag, "--limit", "lab-01", ok=False)
    assert "error: lab-01: " in text
    assert not is_locked(lab)


@pytest.mark.full
def test_the_lock_of_a_host_that_waits_is_renewed_for_its_own_time(lab):
    waiting = lab.hosts[1]
    lab.set(waiting.name, lock_minutes=1)
    lab.set(soak_seconds=30)
    change(lab)
    run = lab.start_site()
    wait_for("the lock", lambda: waiting.succeeds(f"test -e {LEASE}"))
    first, before = json.loads(waiting.sh(f"cat {LEASE}")), waiting.container()["Id"]
    assert first["expires"] - float(waiting.sh("date +%s")) <= 61
    wait_for("a renewal", lambda: json.loads(waiting.sh(f"cat {LEASE}"))["expires"] > first["expires"])
    # The canary is still soaking.
    assert (waiting.container()["Id"], bool(lab.hosts[0].state()["attempt"])) == (before, True)
    text = run.communicate()[0]
    assert run.returncode == 0, text
    assert not is_locked(lab)


@pytest.mark.full
def test_an_upgrade_within_a_limit_keeps_the_pin_of_an_architecture_that_it_did_not_try(lab):
    def publish():
        return engines.publish(engine.start(), "fake", "lab/limited:nightly", (f"NIGHT={secrets.token_hex(4)}",))

    old = publish()
    lab.override(image=f"{REGISTRY}/lab/limited:nightly")
    lab.cli("pin")
    new = publish()
    assert "lab/limited:nightly for arm64" in lab.cli("upgrade", "--limit", "lab-01")
    pins = json.loads(lab.cli("plan", "--offline", "--json"))["hosts"]["lab-02"]["models"]["smol"]["digests"]
    assert pins == {"amd64": new["amd64"], "arm64": old["arm64"]}


@pytest.fixture
def asks_for_a_password(lab):
    """The host with sudo-rs, while that wants the password `open`."""
    host = lab.hosts[1]
    assert "sudo-rs" in host.sh("sudo --version")
    # The tests' own commands go through sudo too, so Ansible gets another user.
    host.sh("useradd -m asked && echo asked:open | chpasswd && cp -r ~lab/.ssh ~asked && chown -R asked ~asked")
    host.sh("echo 'asked ALL=(ALL) ALL' > /etc/sudoers.d/asked")
    lab.places[host.name]["ansible_user"] = "asked"
    # So that a host which is taken for silent would be passed over.
    lab.set(may_be_off=True)
    yield host
    host.sh("rm /etc/sudoers.d/asked; userdel --force --remove asked")


@pytest.mark.full
def test_sudo_rs_with_a_password_works_or_is_explained(lab, asks_for_a_password):
    def status(*options):
        found = lab.status("--limit", asks_for_a_password.name, *options)["hosts"][asks_for_a_password.name]
        return found["state"], found.get("why", "")

    assert status() == ("lost", "sudo wants its password there. Add -K to give the sudo password.")
    state, why = status("-e", "ansible_become_password=open")
    if Version(version("ansible-core")) >= Version("2.21.6"):
        assert state == "up"
    else:
        assert (state, "its sudo is sudo-rs" in why) == ("lost", True), why
    original = asks_for_a_password.sh("command -v sudo.ws || echo /usr/bin/sudo")
    assert status("-e", f"ansible_become_password=open ansible_become_exe={original}") == ("up", "")
