"""Benchmarks an endpoint, or this host's own servers."""

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.words import Say
from ...endpoint import comparison, load, quality
from ...endpoint.client import Endpoint, Fault
from ..base import records
from ..serving import server
from ..serving.server import Server


def of_endpoint(endpoint: Endpoint, model: str, task: str, settings: Doc, say: Say) -> Doc:
    try:
        found = load.measure(endpoint, model, task, settings, say)
    except Fault as fault:
        raise HostError(f"{model} could not be measured: {fault}") from fault
    cases = settings.get("cases") if task == "chat" else None
    return {**found, "quality": quality.run(endpoint, model, cases, say) if cases else None}


def generates(each: Server) -> bool:
    return each.release["task"] != "embedding" and not each.is_worker


def of_server(each: Server, settings: Doc, say: Say) -> Doc:
    endpoint = each.endpoint(each.policy["timeouts"]["request"])
    return of_endpoint(endpoint, each.name, each.release["task"], settings, say)


class Gate:
    """Holds an upgrade to the release before it. Both are measured while they have no clients."""

    def __init__(self, settings: Doc | None, say: Say) -> None:
        self.settings, self.say = settings or {}, say
        self.before: dict[str, Doc] = {}
        self.notes: list[str] = []

    def measure_old(self, servers: list[Server]) -> None:
        for each in filter(generates, servers if self.settings else []):
            try:
                self.before[each.name] = of_server(each, self.settings, self.say)
            except HostError as error:
                self.notes.append(f"the upgrade's gate has nothing to compare with: {error}")

    def _losses(self, each: Server) -> str:
        after = of_server(each, self.settings, self.say)
        return comparison.losses(self.before[each.name], after, self.settings["max_slowdown"])

    def judge(self, each: Server) -> None:
        if each.name in self.before:
            # Twice, since a first run can still be compiling kernels.
            if losses := self._losses(each) and self._losses(each):
                raise HostError(f"it is worse than the release before it (sparkfleet_upgrade_gate): {losses}")
            self.notes.append(f"{each.name} passed the upgrade's gate")


def job(request: Doc, say: Say) -> Doc:
    results = {}
    for name, each in server.last_good(records.state()).items():
        if request["model"] in (None, name) and generates(each):
            shared = ["other requests were running, so its figures are too low"] if each.is_busy() else []
            results[name] = of_server(each, request["settings"], say)
            results[name]["notes"] += shared
    return {"changed": False, "results": results}
