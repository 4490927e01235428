"""One simulated machine: its disk, systemd and Docker, and its processes, each of which is a Launcher."""

import errno
import itertools
import json
from contextlib import contextmanager

from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.access import ADMITTED
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.caretaking import SETTINGS
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.base.platform import Stopped
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import (
    caretaker,
    members,
    supervisors,
    upkeep,
)
from greenlet import getcurrent

from .engines import Connection, Engine
from .world import Dead, wake_all

# As in the units.
RESTART_SECONDS, NO_RESTART = 3, (78, 79)
BOOT_SECONDS = 5
_numbers = itertools.count()


class Process:
    """What one process sees of its host. Each change that it makes is a step, at which a test can plant a fault."""

    def __init__(self, host, name):
        self.host, self.world, self.name = host, host.world, name
        self.is_alive, self.is_stoppable, self.is_told_to_stop = True, False, False
        self.main_thread = None
        self.on_exit, self.on_signal = [], []
        self.result = self.error = None

    def start(self, work):
        def run():
            self.main_thread = getcurrent()
            self.require_life()
            try:
                self.result = work(self)
            except (HostError, OSError) as error:
                self.error = error
            self.die()

        self.host.processes.append(self)
        self.world.spawn(run)
        return self

    def die(self):
        if self.is_alive:
            self.is_alive = False
            self.host.processes.remove(self)
            self.host.locks = {name: holder for name, holder in self.host.locks.items() if holder is not self}
            wake_all(self.on_exit)

    def require_life(self):
        if not self.is_alive:
            raise Dead
        if self.is_told_to_stop and self.is_stoppable and getcurrent() is self.main_thread:
            self.is_stoppable = False
            raise Stopped

    def step(self, what, error):
        self.require_life()
        self.host.fleet.step(self, what, error)
        self.require_life()

    def time(self):
        return self.world.now + next(_numbers) * 1e-9

    def monotonic(self):
        return self.world.now

    def sleep(self, seconds):
        self.require_life()
        self.world.sleep(seconds)
        self.require_life()

    def boot_id(self):
        return str(self.host.boots)

    def read(self, path):
        text = self.host.files.get(str(path))
        return text and text.strip()

    def write(self, path, text, mode=0o600, group=-1):
        self.step(f"write {path.name}", OSError(errno.ENOSPC, "No space left on device"))
        if self.host.is_full and not str(path).startswith("/run/"):
            raise OSError(errno.ENOSPC, "No space left on device")
        self.host.files[str(path)] = text
        if path == ADMITTED:
            self.host.fleet.see_admitted(self.host)

    def append(self, path, text):
        self.write(path, self.host.files.get(str(path), "") + text)

    def remove(self, path):
        self.require_life()
        if str(path) in self.host.files:
            self.step(f"remove {path.name}", OSError(errno.EIO, "Input/output error"))
            self.host.files.pop(str(path), None)

    def names(self, folder):
        prefix = f"{folder}/"
        return sorted({path[len(prefix) :].split("/")[0] for path in self.host.files if path.startswith(prefix)})

    def free_bytes(self, folder):
        return 0 if self.host.is_full else 1 << 40

    @contextmanager
    def exclusive(self, name):
        while name in self.host.locks:
            self.sleep(0)
        self.require_life()
        self.host.locks[name] = self
        try:
            yield
        finally:
            if self.host.locks.get(name) is self:
                del self.host.locks[name]

    def start_unit(self, unit):
        self.step(f"start {unit}", HostError("systemctl start failed"))
        self.host.start_unit(unit)

    def stop_unit(self, unit):
        self.step(f"stop {unit}", HostError("systemctl stop failed"))
        supervisor = self.host.units.pop(unit, None)
        if supervisor and supervisor.is_alive:
            supervisor.is_told_to_stop = True
            wake_all(supervisor.on_signal)
            self.world.pause([supervisor.on_exit])
            self.sleep(0)

    def is_active(self, unit):
        return unit in self.host.units

    def servers_at_boot(self):
        return set(self.host.enabled)

    def set_at_boot(self, units, enabled):
        self.step("enable" if enabled else "disable", HostError("systemctl enable failed"))
        self.host.enabled = self.host.enabled | units if enabled else self.host.enabled - units

    def docker_life(self):
        return f"{self.host.boots} {self.host.docker_restarts}"

    def journal(self, unit, since, lines):
        return f"the log of {unit}"

    def endpoint(self, port, key, timeout, health):
        return Connection(self, port, timeout)

    def port_holder(self, port):
        engine = self.host.listener(port)
        return engine and {"pid": 1, "process": "engine", "container": engine.container}

    def has_foreign_container(self, slug):
        return False

    def kill_container(self, container):
        self.require_life()
        if engine := self.host.engines.get(container):
            engine.exit(137)

    def cards(self):
        return []

    def driver(self):
        return ""

    def door_group(self):
        return 1

    def open_requests(self, port):
        engine = self.host.listener(port)
        return int(bool(engine and engine.is_busy()))

    def await_failed_request(self, port, seconds):
        self.sleep(seconds)
        has_failed = port in self.host.failed_ports
        self.host.failed_ports.discard(port)
        return has_failed

    def door_note(self, kind, port):
        return min(self.host.door_notes.get((kind, port), -1e9), self.world.now)

    def ask(self, address):
        other = self.host.fleet.at(address)
        return members.own_state(other.observer) if other.is_on and other.is_linked and self.host.is_linked else None

    def is_staged(self, release):
        return True

    def make_room(self, release):
        self.require_life()
        self.host.remove_container(release["slug"])

    def obstacle(self, release):
        if self.host.listener(release["port"]):
            return "the port is held"
        return "it needs more memory" if self.host.lacks_memory else ""

    def launch(self, release, env, scratch):
        self.step("launch", OSError(errno.ENOENT, "docker"))
        if self.host.is_full and not self.host.docker_has_own_disk:
            raise OSError(errno.ENOSPC, "No space left on device")
        host, container = self.host, f"container{next(_numbers)}"
        assert all(each.is_loaded for each in host.engines.values()), "two engines load at the same time"
        engine = host.engines[container] = Engine(host, release, container)
        if host.on_launch:
            host.on_launch(engine)
        host.launches.append(release["id"])
        host.files[f"{scratch}/container"] = container
        return Child(self, engine, env)

    def load(self, release, endpoint):
        pass

    def end(self, release, engine, grace):
        self.require_life()
        if engine.engine.is_busy():
            self.host.cut_requests += 1
        engine.engine.exit(0)

    def background(self, work):
        def run():
            try:
                work()
            except (HostError, OSError) as error:
                self.log(f"a thread died: {error}")

        self.world.spawn(run)

    @contextmanager
    def stoppable(self):
        self.is_stoppable = True
        try:
            yield
        finally:
            self.is_stoppable = False

    def post(self, url, document, proxy):
        if self.host.fleet.is_webhook_down:
            return "503"
        self.host.fleet.messages.append(document)
        return ""

    def log(self, text):
        self.host.journal.append(text)


class Child:
    def __init__(self, parent, engine, env):
        self.parent, self.engine = parent, engine
        engine.env = env

    def poll(self):
        return self.engine.exit_status

    def wait(self):
        while self.engine.exit_status is None:
            self.parent.require_life()
            self.parent.world.pause([self.engine.on_exit, self.parent.on_signal])
        self.parent.require_life()
        return self.engine.exit_status


class Host:
    def __init__(self, fleet, name):
        self.fleet, self.world, self.name = fleet, fleet.world, name
        self.files, self.enabled = {}, set()
        self.processes, self.units, self.engines, self.locks = [], {}, {}, {}
        self.is_on, self.is_linked, self.lacks_memory, self.boots = True, True, False, 0
        self.is_full, self.docker_has_own_disk, self.docker_restarts = False, False, 0
        # Where the front door has seen a client's request fail.
        self.failed_ports = set()
        self.door_notes = {}
        # A test may do something to each new engine.
        self.on_launch = None
        # For tests to look at.
        self.launches, self.journal, self.cut_requests = [], [], 0
        self.observer = Process(self, "observer")
        self.has_caretaker = False

    def take_care(self, **settings):
        """Run the caretaker, now and after each boot."""
        self.files[str(SETTINGS)] = json.dumps({"format": 1, "host": self.name, "webhook": "http://hook", **settings})
        if not self.has_caretaker:
            self.has_caretaker = True
            self.run_until_done("caretaker", caretaker.main, lambda _: None)

    def restart_docker(self):
        self.docker_restarts += 1
        for engine in list(self.engines.values()):
            engine.exit(143)

    def engine_of(self, name):
        return next((each for each in self.engines.values() if each.name == name), None)

    def listener(self, port):
        return next((each for each in self.engines.values() if each.release["port"] == port and each.listens()), None)

    def remove_container(self, slug):
        if engine := self.engine_of(slug):
            engine.exit(137)

    def start_unit(self, unit):
        if unit in self.units:
            return
        slug = unit.removeprefix("sparkfleet-server@").removesuffix(".service")
        process = self.units[unit] = Process(self, slug).start(lambda platform: supervisors.main(slug, platform))

        def restart():
            if self.units.get(unit) is process:
                del self.units[unit]
                self.start_unit(unit)

        def ended():
            self.remove_container(slug)
            if process.result not in NO_RESTART:
                self.world.after(RESTART_SECONDS, restart)
            elif self.units.get(unit) is process:
                del self.units[unit]

        process.on_exit.append(ended)

    def run_until_done(self, name, work, on_done):
        """Run a job as systemd does: again if it is killed, but not after a boot."""
        process, boot = Process(self, name).start(work), self.boots

        def ended():
            was_killed = process.result is None and process.error is None
            if was_killed and self.is_on:
                self.world.after(1, again)
            else:
                on_done(process)

        def again():
            if self.is_on and self.boots == boot:
                self.run_until_done(name, work, on_done)
            else:
                on_done(process)

        process.on_exit.append(ended)

    def cut_power(self):
        if not self.is_on:
            return
        self.is_on, self.units = False, {}
        for process in list(self.processes):
            process.die()
        for engine in list(self.engines.values()):
            engine.exit(137)
        self.files = {path: text for path, text in self.files.items() if not path.startswith("/run/")}
        self.world.after(BOOT_SECONDS, self.boot)

    def boot(self):
        self.is_on, self.boots = True, self.boots + 1
        for unit in sorted(self.enabled):
            self.start_unit(unit)
        self.recover()
        if self.has_caretaker:
            self.run_until_done("caretaker", caretaker.main, lambda _: None)

    def recover(self):
        def again_if_failed(process):
            if process.error:
                self.world.after(10, lambda: self.is_on and self.recover())

        self.run_until_done("recover", lambda platform: upkeep.recover(platform) or "done", again_if_failed)
