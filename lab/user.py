"""Works a running lab as a user would. The scenarios and the benchmark share it."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import testinfra
import yaml

from . import fleet, systems
from .common import ROOT, STATE

PROGRAMS = Path(sys.executable).parent
UNIT = "sparkfleet-server@smol"


@dataclass
class Outcome:
    status: int
    text: str


def environment(**more: str) -> dict[str, str]:
    """Return the environment without Molecule's settings, so that commands behave as in a user's shell."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "MOLECULE_"))}
    return {**kept, "NO_COLOR": "1", **more}


def execute(*argv: Any, ok: bool | None = True, cwd: Path = ROOT, **env: str) -> Outcome:
    """Run a command. `ok` is whether it has to succeed or to fail; None for either."""
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run([str(word) for word in argv], cwd=cwd, env=environment(**env), text=True, **streams)
    if ok is not None and (done.returncode == 0) != ok:
        raise AssertionError(f"exit status {done.returncode}:\n{done.stdout[-8000:]}")
    return Outcome(done.returncode, done.stdout)


class Host:
    def __init__(self, name: str, address: str, ssh_options: str) -> None:
        self.name, self.address = name, address
        self.infra = testinfra.get_host(
            f"ssh://lab@{address}", sudo=True, ssh_identity_file=str(STATE / "key"), ssh_extra_args=ssh_options
        )

    @property
    def system(self) -> systems.System:
        return fleet.system_of(self.name)

    @property
    def is_current(self) -> bool:
        """Whether it has the current system, and so the containerd image store, sudo-rs and needrestart."""
        return self.system == systems.CURRENT

    def sh(self, command: str) -> str:
        return str(self.infra.check_output(command))

    def succeeds(self, command: str) -> bool:
        """Tell whether a command succeeds. Not over SSH, so that it also works while the host boots."""
        return bool(fleet.container(self.name).exec_run(["sh", "-c", command]).exit_code == 0)

    def write(self, path: str, text: str) -> None:
        self.sh(f"mkdir -p $(dirname {path}) && printf %s {shlex.quote(text)} > {path}")

    def state(self) -> Any:
        return json.loads(self.sh("cat /var/lib/sparkfleet/state.json"))

    def container(self, model: str = "smol") -> Any:
        return json.loads(self.sh(f"docker inspect sparkfleet-{model}"))[0]

    def answer(self, model: str = "smol", port: int = 8000, country: str = "France") -> str:
        """Ask the server for a capital, by curl and not the kit's client. Empty if it does not answer."""
        question = {"role": "user", "content": f"What is the capital of {country}?"}
        body = json.dumps({"model": model, "messages": [question], "temperature": 0, "max_tokens": 20})
        headers = ["-H", f"@/run/sparkfleet/{model}.header", "-H", "Content-Type: application/json"]
        command = ["curl", "-sf", "-m", "20", *headers, f"http://127.0.0.1:{port}/v1/chat/completions", "-d", body]
        status, output = fleet.container(self.name).exec_run(command)
        return "" if status else str(json.loads(output)["choices"][0]["message"]["content"])

    def keep_busy(self, tokens: int) -> None:
        """Give the fake engine's one slot a long request."""
        body = json.dumps({"prompt": "Count for ever.", "max_tokens": tokens})
        request = ["curl", "-H", "@/run/sparkfleet/smol.header", "-d", body, "http://127.0.0.1:8000/v1/completions"]
        self.sh(shlex.join(["systemd-run", "--collect", *request]))

    def report_memory(self, kib: int | None) -> None:
        """Have the host see this much available memory, or with None the truth again."""
        if kib is None:
            self.sh("umount --lazy /proc/meminfo")
        else:
            self.sh(f"sed 's/^MemAvailable.*/MemAvailable: {kib} kB/' /proc/meminfo > /run/low")
            self.sh("mount --bind /run/low /proc/meminfo")

    def exposes(self, *secrets: str) -> list[str]:
        """Return the secrets that show in ps, a unit, the journal, or a file of sparkfleet's that anyone can read."""
        places = "/etc/sparkfleet /var/lib/sparkfleet /run/sparkfleet* /etc/systemd/system"
        files = f"setpriv --reuid=nobody --clear-groups grep -rhsI -D skip '' {places}"
        text = fleet.container(self.name).exec_run(["sh", "-c", f"ps -eww -o args; journalctl -a; {files}"]).output
        if b"Managed by sparkfleet" not in text or b"systemd[1]" not in text:
            raise AssertionError(f"the search itself failed: {text[-500:]}")
        return [secret for secret in secrets if secret.encode() in text]

    def process_of(self, unit: str) -> str:
        return self.sh(f"systemctl show --property=MainPID --value {unit}")

    def reboot(self, clean: bool = True) -> None:
        machine = fleet.container(self.name)
        if clean:
            machine.stop(timeout=60)
        else:
            # Or services outlive process 1 by a moment, in which they notice that it has gone.
            self.succeeds("echo 1 > /sys/fs/cgroup/system.slice/cgroup.freeze")
            machine.kill()
        machine.start()
        fleet.await_boot(self.name)


class Lab:
    def __init__(self) -> None:
        self.original = fleet.INVENTORY.read_text()
        self.inventory = yaml.safe_load(self.original)
        self.group = self.inventory["all"]["children"]["lab"]
        options = self.inventory["all"]["vars"]["ansible_ssh_common_args"]
        groups = self.inventory["all"]["children"].values()
        self.places = {name: each for group in groups for name, each in group["hosts"].items() if each}
        self.named = {name: Host(name, each["ansible_host"], options) for name, each in self.places.items()}
        self.hosts = [self.named[name] for name in self.group["hosts"]]
        self.entry = self.group["vars"]["sparkfleet_models"]["smol"]
        self.lock = STATE / "sparkfleet.lock"
        # That of its llama.cpp, and of each host whose machine names no other.
        self.system = systems.of_running_lab()

    def set(self, host: str = "", **variables: Any) -> None:
        """Set sparkfleet variables, for one host or for all that serve."""
        place = self.places[host] if host else self.group["vars"]
        place.update({f"sparkfleet_{name}": value for name, value in variables.items()})
        fleet.INVENTORY.write_text(yaml.safe_dump(self.inventory, sort_keys=False))

    def unset(self, *names: str) -> None:
        for place in (self.inventory["all"]["vars"], self.group["vars"], *self.places.values()):
            for name in names:
                place.pop(f"sparkfleet_{name}", None)
        self.set()

    def break_template(self) -> None:
        """Set a template with which real llama.cpp reports healthy, and its model never sees the question."""
        (STATE / "deaf.jinja").write_text("<|im_start|>user\nName a fruit.<|im_end|>\n<|im_start|>assistant\n")
        self.override(chat_template="deaf.jinja")

    def override(self, host: str = "", **entry: Any) -> None:
        self.set(host, overrides={"smol": entry})

    def restore(self) -> None:
        fleet.INVENTORY.write_text(self.original)

    def command(self, *options: str) -> list[str]:
        return [str(PROGRAMS / "ansible-playbook"), "-i", str(fleet.INVENTORY), "site.yml", *options]

    def site(self, *options: str, ok: bool | None = True, **env: str) -> str:
        return execute(*self.command(*options), ok=ok, cwd=ROOT, **env).text

    def start_site(self, *options: str) -> "subprocess.Popen[str]":
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(self.command(*options), cwd=ROOT, env=environment(), text=True, **streams)

    def converge(self, *options: str, ok: bool = True, **env: str) -> str:
        """Run the scenario's own playbook again."""
        playbook = Path(os.environ["MOLECULE_SCENARIO_DIRECTORY"]) / "converge.yml"
        return execute(
            PROGRAMS / "ansible-playbook", "-i", fleet.INVENTORY, playbook, *options, ok=ok, cwd=ROOT, **env
        ).text

    def cli(self, command: str, *options: str, ok: bool = True) -> str:
        return execute(PROGRAMS / "sparkfleet", command, "-i", fleet.INVENTORY, *options, ok=ok).text

    def verify(self, host: str) -> str:
        return execute(PROGRAMS / "ansible-playbook", "-i", fleet.INVENTORY, "sparkfleet.kit.verify", "-l", host).text

    def containers(self) -> list[str]:
        return [host.container()["Id"] for host in self.hosts]

    def status(self, *options: str) -> Any:
        done = subprocess.run(
            [PROGRAMS / "sparkfleet", "status", "-i", fleet.INVENTORY, "--json", *options],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment(),
            cwd=ROOT,
        )
        return {**json.loads(done.stdout), "exit": done.returncode}

    def upstream_bytes(self) -> int:
        """Count the bytes that the registry and the hub have sent."""
        return int(self.on_services("cat /sys/class/net/eth0/statistics/tx_bytes"))

    @contextmanager
    def registry_and_hub_off(self) -> Iterator[None]:
        fleet.container("services").kill()
        try:
            yield
        finally:
            fleet.container("services").start()
            fleet.await_services()

    def on_services(self, command: str) -> str:
        return str(fleet.container("services").exec_run(["sh", "-c", command]).output.decode())
