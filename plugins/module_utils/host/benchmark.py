"""Benchmarks an endpoint, or this host's own servers."""

from . import load, quality, records, server
from .client import Endpoint, Fault
from .server import Server
from .system import Doc, HostError, Say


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


def job(request: Doc, say: Say) -> Doc:
    results = {}
    for name, each in server.last_good(records.state()).items():
        if request["model"] in (None, name) and generates(each):
            shared = ["other requests were running, so its figures are too low"] if each.is_busy() else []
            results[name] = of_server(each, request["settings"], say)
            results[name]["notes"] += shared
    return {"changed": False, "results": results}
