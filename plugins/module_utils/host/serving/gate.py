"""Holds an upgrade to the benchmark of the release before it. Both are measured while they have no clients."""

from __future__ import annotations

from ...contract.benchmarks import BenchSettings, GateSettings, Measurement
from ...contract.errors import HostError
from ...contract.release import generates_text
from ...contract.words import Say
from ...endpoint import benchmark, comparison
from .server import Server


def generates(each: Server) -> bool:
    """Say whether a server takes requests for tokens, and so can be benchmarked."""
    return generates_text(each.release["task"]) and not each.is_worker


def measure(each: Server, settings: BenchSettings, say: Say) -> Measurement:
    """Benchmark one of this host's servers."""
    endpoint = each.endpoint(each.policy["timeouts"]["request"])
    return benchmark.of_endpoint(endpoint, each.name, each.release["task"], settings, say)


class Gate:
    def __init__(self, settings: GateSettings | None, say: Say) -> None:
        """Make a gate. With no settings, it lets every release through."""
        self.settings, self.say = settings, say
        self.before: dict[str, Measurement] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def measure_old(self, servers: list[Server]) -> None:
        """Benchmark the servers that are about to be replaced."""
        if not self.settings:
            return
        for each in [each for each in servers if not each.is_worker]:
            if not generates(each):
                self.warnings.append(f"the upgrade's gate does not judge {each.name}, which generates no text")
                continue
            try:
                self.before[each.name] = measure(each, self.settings, self.say)
            except HostError as error:
                self.warnings.append(f"the upgrade's gate has nothing to compare with: {error}")

    def judge(self, each: Server) -> None:
        """Raise if a new release is worse twice: a first run can still be compiling kernels."""
        if not self.settings or each.name not in self.before:
            return
        before, limit = self.before[each.name], self.settings["max_slowdown"]
        for _ in range(2):
            after = measure(each, self.settings, self.say)
            if not (losses := comparison.losses(before, after, limit)):
                if missed := comparison.uncompared(before, after):
                    self.warnings.append(f"the upgrade's gate could not judge {each.name} at {'; '.join(missed)}")
                else:
                    self.notes.append(f"{each.name} passed the upgrade's gate")
                return
        raise HostError(f"it is worse than the release before it (sparkfleet_upgrade_gate): {losses}")
