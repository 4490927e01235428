"""Benchmarks this host's own servers."""

from ...contract.measuring import BenchRequest, BenchResult
from ...contract.words import Say
from ..serving import gate, server
from ..serving.linux import LOCAL


def job(request: BenchRequest, say: Say) -> BenchResult:
    """Measure the named model, or each that generates text."""
    results = {}
    for name, each in server.last_good(LOCAL).items():
        if request["model"] in (None, name) and gate.generates(each):
            was_busy = each.is_busy()
            results[name] = gate.measure(each, request["settings"], say)
            if was_busy:
                results[name]["notes"].append("other requests were running, so its figures are too low")
    return BenchResult(changed=False, results=results)
