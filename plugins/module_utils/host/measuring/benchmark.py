"""Benchmarks this host's own servers."""

from ...contract.measuring import BenchRequest, BenchResult
from ...contract.words import Say
from ..serving import gate, server
from ..serving.linux import LOCAL


def job(request: BenchRequest, say: Say) -> BenchResult:
    """Measure the named model, or each that generates text."""
    results, warnings = {}, []
    for name, each in server.last_good(LOCAL).items():
        if request["model"] not in (None, name) or not gate.generates(each):
            continue
        if each.is_on_demand and not each.is_awake():
            warnings.append(f"{name} is asleep, and so was not measured. `sparkfleet start --model {name}` loads it")
        else:
            was_busy = each.is_busy()
            results[name] = gate.measure(each, request["settings"], say)
            if was_busy:
                results[name]["notes"].append("other requests were running, so its figures are too low")
    return BenchResult(changed=False, results=results, warnings=warnings)
