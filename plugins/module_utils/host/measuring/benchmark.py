"""Benchmarks this host's own servers."""

from ...contract.legacy import Doc
from ...contract.words import Say
from ..serving import gate, server
from ..serving.linux import LOCAL


def job(request: Doc, say: Say) -> Doc:
    results = {}
    for name, each in server.last_good(LOCAL).items():
        if request["model"] in (None, name) and gate.generates(each):
            shared = ["other requests were running, so its figures are too low"] if each.is_busy() else []
            results[name] = gate.measure(each, request["settings"], say)
            results[name]["notes"] += shared
    return {"changed": False, "results": results}
