"""Where bench, tune and selftest enter a run: their options, their requests to hosts, and their reports."""

import os
from pathlib import Path
from typing import Any

from ...module_utils.contract.errors import HostError
from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.words import Say
from ..access.network import offered
from ..findings import BadInput, Findings, nearest
from ..fit import review
from ..planning import lockfile
from ..planning.fleet import FleetPlan, HostPlan
from ..runs import work
from ..runs.state import Run
from . import options, report, selftest, tune


def _require(model: str, hosts: dict[str, list[str]]) -> None:
    if model not in (known := {name for names in hosts.values() for name in names}):
        raise BadInput(
            f"{', '.join(hosts)}: sparkfleet_models has no {model}. {nearest(model, known) if known else ''}"
        )


def check(mode: str, given: Any, hosts: dict[str, list[str]]) -> Doc:
    """`hosts` has each one's models. Returns the options, or raises before any host is contacted."""
    if mode == "selftest":
        return {"output": os.path.abspath(options.read(options.Selftest, given).output)}
    if mode == "tune":
        asked = options.read(options.Tune, given)
        if len(hosts) != 1 or not asked.model:
            raise BadInput("tuning takes one host and one model: `sparkfleet tune HOST MODEL`.")
        _require(asked.model, hosts)
        return asked.model_dump()
    bench = options.read(options.Bench, given)
    if bench.model and not bench.url:
        _require(bench.model, hosts)
    options.settings(bench)
    report.make_folder(bench)
    return bench.model_dump()


def request(host: HostPlan, run: Run) -> Doc:
    fleet = run.fleet
    if fleet["mode"] == "bench":
        bench = options.Bench(**fleet["options"])
        return {"model": bench.model, "settings": options.settings(bench)}
    if fleet["mode"] == "selftest":
        return {}
    lock, facts = lockfile.load(Path(fleet["folder"])), run.facts[host.name]
    asked = tune.request(host, lock, facts, options.Tune(**fleet["options"]))
    run.tunings[host.name] = asked
    return asked


def _deployments(facts: dict[str, Doc], plan: FleetPlan) -> dict[tuple[str, str], Doc]:
    found = {}
    for host, own in facts.items():
        review.review(plan.hosts[host], plan.lock, Findings(), work.seen(own, {}))
        for name, server in offered(own.get("servers", {})).items():
            found[host, name] = report.deployment(host, server["release"], own, plan.hosts[host].models.get(name))
    return found


def _bench(run: Run, facts: dict[str, Doc], plan: FleetPlan, say: Say) -> Doc:
    bench, served = options.Bench(**run.fleet["options"]), _deployments(facts, plan)
    results = [
        {"target": host, "model": name, "deployments": [served[host, name]], **found}
        for host, reply in run.results.all().items()
        for name, found in reply["results"].items()
    ]
    if bench.url:
        try:
            results = [report.of_url(bench, say, [each for (_, name), each in served.items() if name == bench.model])]
        except HostError as error:
            return {"ok": False, "text": f"error: {error}"}
    if not results:
        return {
            "ok": False,
            "text": f"No host here serves {bench.model or 'a model that generates text'}. Run site.yml first.",
        }
    made = report.document(bench, results)
    return {"ok": made["ok"], "report": made, "text": f"{report.text(made)}\n\n{report.save(made, bench)}"}


def conclude(run: Run, facts: dict[str, Doc], plan: FleetPlan, say: Say) -> Doc:
    """`ok`, the `text` to show, and any `report`."""
    mode, results = run.fleet["mode"], run.results.all()
    if mode == "bench":
        return _bench(run, facts, plan, say)
    if not results:
        return {"ok": False, "text": "" if run.halted else "No host here has been deployed. Run site.yml first."}
    if mode == "tune":
        return {
            "ok": True,
            "text": "".join(tune.render(host, run.tunings[host], each) for host, each in results.items()),
        }
    made = selftest.document(facts, results)
    return {"ok": made["ok"], "text": selftest.save(made, list(results), Path(run.fleet["options"]["output"]))}
