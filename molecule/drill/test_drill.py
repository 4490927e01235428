"""Someone on call meets one fault after another, and runs only what `status` prints. lab-01 is the controller."""

import os
import re

import pytest
import yaml

from lab import fleet
from lab.clients import ask, client
from lab.common import STATE, wait_for
from lab.user import PROGRAMS, UNIT, Lab, execute

RECORDS = "/var/lib/sparkfleet"


class OnCall:
    def __init__(self, folder):
        self.lab, self.folder, self.clone = Lab(), folder / "fleet", folder / "clone"
        self.controller, self.host = self.lab.hosts
        self.gateway, origin = self.lab.named["lab-gw"], f"lab@{self.controller.address}:fleet.git"
        execute(PROGRAMS / "sparkfleet", "init", self.folder)
        pip = ["--no-index", "--find-links=/srv/apt/wheels", "--no-compile"]
        self.lab.places["lab-01"]["sparkfleet_gitops"] = {
            "repository": origin,
            "interval_seconds": 3600,
            "pip_options": pip,
        }
        self.write(seed=0)
        self.run("sparkfleet deploy && sparkfleet controller")
        self.controller.sh("cat /var/lib/sparkfleet-deploy/.ssh/id_ed25519.pub >> /home/lab/.ssh/authorized_keys")
        self.controller.sh("runuser -u lab -- git init -q --bare -b main /home/lab/fleet.git")
        self.run(f"cd .. && git init -b main && git add . && git commit -m Begin && git remote add origin {origin}")
        self.run(f"git push -u origin main && git clone {origin} {self.clone}")
        self.let_the_controller_look()

    def write(self, folder=None, **args):
        self.lab.group["vars"]["sparkfleet_overrides"] = {"smol": {"args": args, "watchdog": {"restarts": 1}}}
        ((folder or self.folder) / "inventory/hosts.yml").write_text(yaml.safe_dump(self.lab.inventory))

    def run(self, command, ok=True):
        """Run a command line in a folder inside the fleet."""
        ssh = f"ssh -i {STATE / 'key'} {self.lab.inventory['all']['vars']['ansible_ssh_common_args']}"
        git = {f"GIT_{who}_{what}": "lab" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        env = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "GIT_SSH_COMMAND": ssh, **git}
        return execute("sh", "-c", command, cwd=self.folder / "inventory", ok=ok, **env)

    def let_the_controller_look(self):
        """The first start may only join a look that the timer has begun."""
        self.controller.succeeds("systemctl start sparkfleet-gitops; systemctl start sparkfleet-gitops")

    def push_from_elsewhere(self, **args):
        self.run(f"git -C {self.clone} pull")
        self.write(self.clone, **args)
        self.run(f"cd {self.clone} && git commit -am Change && git push")
        self.let_the_controller_look()

    def look(self):
        done = self.run("sparkfleet status", ok=None)
        print(done.text)
        assert [line for line in done.text.splitlines() if len(line) > 100 and "Next:" not in line] == []
        return done.status, " ".join(done.text.split()), re.findall(r"Next: (.*)", done.text)

    def mend(self, cause, exit_status=1, by_hand=None):
        """See the cause named, and run the first printed command until none is left."""
        status, text, commands = self.look()
        assert re.search(cause, text)
        assert status == exit_status
        if by_hand:
            by_hand()
        for _ in range(2):
            print(self.run(commands[0]).text)
            if commands[0].startswith("git"):
                self.let_the_controller_look()
            status, text, commands = self.look()
            if not commands:
                break
        assert (status, commands) == (0, [])
        assert all("Paris" in host.answer() for host in self.lab.hosts)
        wait_for("the gateway", lambda: "Paris" in ask(client(self.gateway.address)).text)


@pytest.fixture(scope="module")
def on_call(tmp_path_factory):
    return OnCall(tmp_path_factory.mktemp("drill"))


def test_an_engine_that_is_killed_until_its_budget_is_spent(on_call):
    for _ in range(2):
        wait_for("an answer", on_call.host.answer)
        on_call.host.sh("docker kill sparkfleet-smol")
    wait_for("its unit to give up", lambda: on_call.host.succeeds(f"systemctl is-failed {UNIT}"))
    assert "killed from outside" in on_call.run("sparkfleet diagnose lab-02").text
    on_call.mend("lab-02: smol is down: the engine exited with status 137.*budget")


SWAP = "docker rm -f sparkfleet-smol; docker create --name sparkfleet-smol $(docker images -q | head -1)"
LOCK = '{"format": 1, "run": "x", "by": "ci@elsewhere", "at": "noon", "machine": "other", "pid": 1, "expires": 1e11}'


@pytest.mark.parametrize(
    ("host", "command", "cause", "exit_status"),
    [
        pytest.param(
            "lab-02", f"systemctl stop {UNIT} docker.socket docker", "lab-02: Docker is stopped", 1, id="Docker"
        ),
        pytest.param("lab-02", f"systemctl stop {UNIT}", "smol is down: its service was stopped", 1, id="a unit"),
        pytest.param(
            "lab-gw", "systemctl stop sparkfleet-proxy", "lab-gw: its gateway is stopped", 1, id="the gateway"
        ),
        pytest.param("lab-02", "systemctl stop sparkfleet-proxy", "its front door is stopped", 1, id="a front door"),
        pytest.param("lab-01", "systemctl stop sparkfleet-gitops.timer", "timer is stopped", 1, id="the timer"),
        pytest.param("lab-02", f"systemctl disable {UNIT}", "it would not start at boot", 1, id="not at boot"),
        pytest.param("lab-02", f"systemctl stop {UNIT}; {SWAP}", "container was swapped", 1, id="a swap"),
        pytest.param(
            "lab-02", "echo Nice=5 >> /etc/systemd/system/sparkfleet-server@.service", "differs from", 1, id="an edit"
        ),
        pytest.param("lab-02", f"echo '{LOCK}' > {RECORDS}/rollout-lock.json", "ci@elsewhere has had", 0, id="a lock"),
    ],
)
def test_something_is_stopped_or_changed_on_a_host(on_call, host, command, cause, exit_status):
    on_call.lab.named[host].sh(command)
    on_call.mend(cause, exit_status)


def test_doctor_names_a_stopped_timer_too(on_call):
    on_call.controller.sh("systemctl stop sparkfleet-gitops.timer")
    try:
        assert "Next: sparkfleet controller" in on_call.run("sparkfleet doctor", ok=False).text
    finally:
        on_call.controller.sh("systemctl start sparkfleet-gitops.timer")


def test_a_full_disk(on_call):
    host, old_weights = on_call.host, f"{RECORDS}/weights/0123456789abcdef"
    host.sh(
        f"cp -a {RECORDS} /root/kept && mount -t tmpfs -o size=1300m none {RECORDS} && cp -a /root/kept/. {RECORDS}"
    )
    try:
        host.sh(f"mkdir {old_weights} && fallocate -l 1200m {old_weights}/model")
        on_call.mend(f"lab-02: the disk of {RECORDS} is full")
    finally:
        host.sh(f"umount --lazy {RECORDS} && rm -r /root/kept")


def test_a_lost_host(on_call):
    def switch_it_on():
        fleet.container("lab-02").start()
        fleet.await_boot("lab-02")
        wait_for("an answer", on_call.host.answer)

    fleet.container("lab-02").kill()
    on_call.mend("lab-02: it cannot be reached.*Check its power", by_hand=switch_it_on)


def test_a_host_that_a_colleague_has_stopped(on_call):
    on_call.run("sparkfleet stop lab-02 --reason 'new fan'")
    on_call.mend(r"stopped on purpose.*stopped by \S+@\S+ at .* \(new fan\)")


def test_a_refused_push(on_call):
    on_call.push_from_elsewhere(seed="CHANGE-ME")
    on_call.mend(r"the commit \w{7} was not deployed:.*CHANGE-ME")


def test_a_forgotten_hold(on_call):
    running = on_call.lab.status()["hosts"]["lab-01"]["commit"]
    on_call.push_from_elsewhere(seed=1)
    history = on_call.run("git pull -q && sparkfleet history").text
    assert re.search(r"lab through the controller at commit \w+ .*\n +smol: --seed: 0 -> 1", history)
    assert "it is now held" in on_call.run("sparkfleet rollback").text
    assert on_call.lab.status()["hosts"]["lab-01"]["commit"] == running
    on_call.push_from_elsewhere(seed=2)
    said = on_call.controller.sh("journalctl -t sparkfleet-gitops -o cat")
    assert re.search("held back at .*did not reach lab-01, lab-02", said)
    on_call.run("git pull -q")
    on_call.mend("healthy, held.*it is held since the rollback by")
