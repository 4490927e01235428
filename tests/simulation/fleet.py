"""What a controller does to simulated hosts, and the rules that must hold whatever happens to them."""

import enum

from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.access import ADMITTED
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.base.records import Records
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import server, transaction

from .engines import BAD
from .host import Host
from .world import World

POLICY = {
    "checks": {name: {"level": "off"} for name in ("stream", "speed", "json")},
    "timeouts": {"start": 20, "request": 5, "memory": 10, "drain": 5, "finish": 30, "stop": 5},
    "watchdog": {"interval_seconds": 30, "stall_seconds": 90, "restarts": 3},
}
# Longer than any switch, with its restore.
PATIENCE = 400
NAMES = ("one", "two", "three", "four", "five", "six", "seven", "eight")


class Mishap(enum.Enum):
    ERROR = "the step fails"
    KILL = "the process is killed"
    POWER_CUT = "the host loses power"
    FULL_DISK = "the disk fills, and stays full"


# Those that are over at once.
BRIEF_MISHAPS = [Mishap.ERROR, Mishap.KILL, Mishap.POWER_CUT]


def release(name, version, fault="none", **policy):
    """Make a release of a model. The model `a` listens on port 8000, `b` on 8001, and so on."""
    return {
        "id": f"{name}{version}-{fault}",
        "policy_id": f"policy {sorted(policy.items())}",
        "name": name,
        "slug": name,
        "aliases": [],
        "hardware": "cpu",
        "engine": "vllm",
        "model": f"org/{name}",
        "task": "chat",
        "argv": ["serve"],
        "env": {"FAULT": fault},
        "key_variable": "KEY",
        "port": 8000 + ord(name) - ord("a"),
        "devices": [],
        "weights": {"path": "/models"},
        "data_dir": "/data",
        "image": {"name": "engine:nightly", "digest": f"sha256:{version}"},
        "policy": {key: {**usual, **policy.get(key, {})} for key, usual in POLICY.items()},
    }


def shared(whole, rank):
    """Make one host's part of a release that spans both."""
    members = {"group": whole["id"], "rank": rank, "addresses": ["one", "two"]}
    return {**whole, "id": f"{whole['id']}-rank{rank}", "hosts": ["one", "two"], "members": members}


class Fleet:
    def __init__(self, size=1):
        self.world = World()
        self.hosts = [Host(self, name) for name in NAMES[:size]]
        self.host = self.hosts[0]
        self.steps, self.planted, self.runs = [], {}, 0
        self.messages, self.is_webhook_down = [], False

    def at(self, address):
        return next(host for host in self.hosts if host.name == address)

    def plant(self, mishap, after_steps):
        self.planted[len(self.steps) + after_steps] = mishap

    def step(self, process, what, error):
        mishap = self.planted.pop(len(self.steps), None)
        self.steps.append(f"{process.host.name}: {process.name}: {what}")
        if mishap is Mishap.ERROR:
            raise error
        if mishap is Mishap.KILL:
            process.die()
        if mishap is Mishap.POWER_CUT:
            process.host.cut_power()
        if mishap is Mishap.FULL_DISK:
            process.host.is_full = True

    def admitted(self, host):
        lines = host.files.get(str(ADMITTED), "").splitlines()
        return {line.split()[0] for line in lines if line.split()[1] == "open"}

    def see_admitted(self, host):
        for engine in filter(None, map(host.engine_of, self.admitted(host))):
            assert engine.fault not in BAD, f"clients were let in to {engine.release['id']}"

    def jobs(self, job, requests, hosts=None):
        """Run a job on each host at once. A result is None if its host lost power."""
        self.runs += 1
        results, hosts = {}, hosts or self.hosts[: len(requests)]
        for host, request in zip(hosts, requests, strict=True):
            whole = {"by": "test", "rollout": {"run": str(self.runs), "time": self.runs}, "data_dir": "/", **request}

            def keep(process, name=host.name):
                results[name] = {"error": str(process.error)} if process.error else process.result

            host.run_until_done("job", lambda platform, whole=whole: job(whole, lambda _: None, platform), keep)
        assert self.world.run(PATIENCE, lambda: len(results) == len(requests)), "a job did not end"
        return [results[host.name] for host in hosts]

    def switch(self, *releases, **options):
        """Switch the first host."""
        return self.jobs(transaction.switch, [{"releases": list(releases), **options}])[0]

    def switch_all(self, sets, **options):
        return self.jobs(transaction.switch, [{"releases": each, **options} for each in sets])

    def state(self, host=None):
        return Records((host or self.host).observer).state()

    def history(self):
        return [entry["event"] for entry in Records(self.host.observer).history(100)]

    def running(self, host=None):
        return {each.name: each.release["id"] for each in (host or self.host).engines.values()}

    def unrest(self, host):
        """Say what keeps a host from serving its last good set in peace, if anything does."""
        if not host.is_on or any(each.name in ("job", "recover") for each in host.processes):
            return "it is still at work"
        state = self.state(host)
        if state["attempt"] or (host.has_caretaker and (state["unrestored"] or "switch" in host.locks)):
            return "its caretaker is at work"
        wanted = {} if state["stopped"] else state["last_good"]
        if self.running(host) != wanted:
            return f"it runs {self.running(host)}, and should run {wanted}"
        servers = server.last_good(host.observer, state)
        if any(servers[name].phase() != "serving" for name in wanted):
            return "a server is starting"
        return ""

    def come_to_rest(self, seconds=120):
        """Wait until every host serves its last good set. Returns what is wrong if that time does not come."""
        for _ in range(seconds // 2):
            if not any(map(self.unrest, self.hosts)):
                return ""
            self.world.run(2)
        return "; ".join(f"{host.name}: {why}" for host in self.hosts if (why := self.unrest(host)))

    def assert_serving(self):
        """Every host comes to serve its last good set, in which no release is bad."""
        assert self.come_to_rest() == ""
        for host in self.hosts:
            for engine in host.engines.values():
                assert engine.fault not in BAD
                assert not engine.is_wedged

    def assert_sound(self):
        """Every host serves a verified set to its clients, and its records agree with that and with each other."""
        self.assert_serving()
        for host in self.hosts:
            state, servers = self.state(host), server.last_good(host.observer)
            assert state["attempt"] is None
            assert host.enabled == {each.unit for each in servers.values()}
            assert not [path for path in host.files if path.endswith("/trial")]
            assert {name: each["release"] for name, each in state["verified"].items()} == state["last_good"]
            assert not set(state["quarantine"]) & set(state["last_good"].values())
            assert len(Records(host.observer).releases(state["previous"])) == len(state["previous"])
            for_clients = {name for name, each in servers.items() if not each.is_worker and not state["stopped"]}
            assert self.admitted(host) == for_clients
