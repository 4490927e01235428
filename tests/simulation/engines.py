"""Scripted engines. A release's `env.FAULT` says how its engine behaves, and the real checks judge it."""

from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint.client import Fault, Reply

from .world import wake_all

LOAD_SECONDS = 1.5
TOKENS_A_SECOND = 100
# Releases that a switch must refuse, on a host that serves nothing else.
BAD = ("no-start", "never-ready", "garbage", "dies", "freezes-host")
# Releases that take the memory of the host's other engines, which then end or only fail their requests.
GREEDY = ("kills-neighbours", "wedges-neighbours")
# Releases that pass their checks, and turn bad some time after each start.
LATE, LATE_SECONDS = ("crashes-late", "fails-late", "babbles-late", "hangs-late"), 35


class Engine:
    """A container, and the `docker run` process that a supervisor holds for it."""

    def __init__(self, host, release, container):
        self.host, self.world, self.release, self.container = host, host.world, release, container
        self.name, self.fault = release["name"], release["env"]["FAULT"]
        self.exit_status = None
        self.is_loaded = False
        self.on_exit = []
        self.tokens = 0
        # What a test may do to it later: make it fail or ignore requests, or give it clients.
        self.is_wedged = self.is_frozen = False
        self.babbles = self.fault == "garbage"
        self.busy_until = 0
        self.slowdown = 10 if self.fault == "slow" else 1
        self.world.after(LOAD_SECONDS, self.finish_loading)

    def finish_loading(self):
        if self.exit_status is not None or self.fault == "never-ready":
            return
        self.is_loaded = True
        others = [each for each in self.host.engines.values() if each is not self]
        if self.fault == "no-start":
            self.exit(1)
        elif self.fault == "freezes-host":
            self.host.cut_power()
        elif self.fault == "short-lived":
            self.world.after(5, lambda: self.exit(0))
        elif self.fault in LATE:
            self.world.after(LATE_SECONDS, self.turn_bad)
        elif self.fault == "kills-neighbours":
            for each in others:
                each.exit(137)
        elif self.fault == "wedges-neighbours":
            for each in others:
                each.is_wedged = True

    def turn_bad(self):
        if self.fault == "crashes-late":
            self.exit(0)
        self.is_wedged = self.fault == "fails-late"
        self.is_frozen = self.fault == "hangs-late"
        self.babbles = self.fault == "babbles-late"

    def exit(self, status):
        if self.exit_status is None:
            self.exit_status = status
            del self.host.engines[self.container]
            wake_all(self.on_exit)

    def is_busy(self):
        return self.world.now < self.busy_until

    def listens(self):
        """A leader listens once its workers run the same release too. A worker never does."""
        members = self.release.get("members")
        if not members:
            return self.is_loaded
        ranks = [self.host.fleet.at(address).engine_of(self.name) for address in members["addresses"]]
        together = all(each and each.release["members"]["group"] == members["group"] for each in ranks)
        return self.is_loaded and together and members["rank"] == 0

    def metrics(self):
        made_for_clients = min(self.world.now, self.busy_until)
        return (
            f"vllm:generation_tokens_total {self.tokens + made_for_clients}\n"
            f"vllm:num_requests_running {int(self.is_busy())}\n"
        )

    def complete(self, body):
        if self.fault == "dies":
            self.exit(0)
            raise Fault("the connection was reset")
        if self.is_wedged:
            raise Fault("it gave 500: out of memory", 500)
        self.tokens += 1
        text = '{"capital": "Paris"}' if "response_format" in body else "Paris"
        if self.babbles:
            text = "!" * 50
        usage = {"completion_tokens": TOKENS_A_SECOND // self.slowdown + 1}
        return Reply(model=self.name, content=text, finish="stop", usage=usage, arrivals=[0.1, 1.1])


class Connection:
    """Stands for an Endpoint."""

    def __init__(self, process, port, timeout):
        self.process, self.port, self.timeout = process, port, timeout

    def _engine(self):
        self.process.require_life()
        engine = self.process.host.listener(self.port)
        if not engine:
            raise Fault("the connection was refused")
        if engine.is_frozen:
            self._stall()
        return engine

    def _stall(self):
        self.process.sleep(self.timeout)
        raise Fault("stalled")

    def answers(self):
        try:
            return bool(self._engine())
        except Fault:
            return False

    def text(self, path):
        return self._engine().metrics()

    def data(self, path):
        return [{"id": self._engine().name}]

    def complete(self, body):
        engine = self._engine()
        if engine.is_busy():
            self._stall()
        return engine.complete(body)
