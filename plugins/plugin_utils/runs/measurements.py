"""Where bench, tune and selftest enter a run: their options, their requests to hosts, and their reports."""

import os
from pathlib import Path
from typing import TypedDict

from ...module_utils.contract.benchmarks import Deployment, Report, Result
from ...module_utils.contract.errors import HostError
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.jobs import JobRequest
from ...module_utils.contract.measuring import BenchRequest, BenchResult, SelftestResult
from ...module_utils.contract.tuning import TuningRequest, TuningResult
from ...module_utils.contract.words import FreeForm, Say
from ..access.network import offered
from ..findings import BadInput, Findings, nearest
from ..fit import review
from ..measuring import options, report, selftest
from ..planning import lockfile
from ..planning.fleet import FleetPlan, HostPlan
from . import tune, work
from .state import Run, Shelf
from .terms import Mode


class Conclusion(TypedDict):
    ok: bool
    # For the terminal.
    text: str
    # Only of a benchmark that has figures.
    report: Report | None


def _failure(text: str) -> Conclusion:
    return Conclusion(ok=False, text=text, report=None)


def _require(model: str, hosts: dict[str, list[str]]) -> None:
    if model not in (known := {name for names in hosts.values() for name in names}):
        raise BadInput(
            f"{', '.join(hosts)}: sparkfleet_models has no {model}. {nearest(model, known) if known else ''}"
        )


def check(mode: Mode, given: object, hosts: dict[str, list[str]]) -> FreeForm:
    """Validate a mode's options before any host is contacted, and return them. `hosts` has each one's models."""
    if mode == Mode.SELFTEST:
        return {"output": os.path.abspath(options.read(options.Selftest, given).output)}
    if mode == Mode.TUNE:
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


def bench_request(run: Run, basics: JobRequest) -> BenchRequest:
    bench = options.Bench(**run.fleet["options"])
    return {**basics, "model": bench.model, "settings": options.settings(bench)}


def tuning_request(host: HostPlan, run: Run, basics: JobRequest) -> TuningRequest:
    """Plan a host's trials, and keep the plan for the report."""
    lock = lockfile.load(Path(run.fleet["folder"]))
    asked = tune.request(host, lock, run.facts[host.name], options.Tune(**run.fleet["options"]))
    run.tunings[host.name] = asked
    return {
        **basics,
        "model": asked["model"],
        "release": asked["release"],
        "settings": asked["settings"],
        "sizes": asked["sizes"],
        "grid": {**asked["grid"]},
    }


def _deployments(facts: dict[str, Facts], plan: FleetPlan) -> dict[tuple[str, str], Deployment]:
    """Describe each server, by its host and model. The review gives the models their estimates."""
    found = {}
    for host, own in facts.items():
        review.review(plan.hosts[host], plan.lock, Findings(), work.seen(own, {}))
        for name, server in offered(own.get("servers", {})).items():
            found[host, name] = report.deployment(host, server["release"], own, plan.hosts[host].models.get(name))
    return found


def _bench(run: Run, facts: dict[str, Facts], plan: FleetPlan, say: Say) -> Conclusion:
    bench, served = options.Bench(**run.fleet["options"]), _deployments(facts, plan)
    results: list[Result] = [
        {"target": host, "model": name, "deployments": [served[host, name]], **found}
        for host, reply in Shelf[BenchResult](run.results.folder).all().items()
        for name, found in reply["results"].items()
    ]
    if bench.url:
        try:
            results = [report.of_url(bench, say, [each for (_, name), each in served.items() if name == bench.model])]
        except HostError as error:
            return _failure(f"error: {error}")
    if not results:
        return _failure(f"No host here serves {bench.model or 'a model that generates text'}. Run site.yml first.")
    made = report.document(bench, results)
    return Conclusion(ok=made["ok"], text=f"{report.text(made)}\n\n{report.save(made, bench)}", report=made)


def _tune(run: Run) -> Conclusion:
    results = Shelf[TuningResult](run.results.folder).all()
    text = "".join(tune.render(host, run.tunings[host], each) for host, each in results.items())
    return Conclusion(ok=True, text=text, report=None)


def _selftest(run: Run, facts: dict[str, Facts]) -> Conclusion:
    results = Shelf[SelftestResult](run.results.folder).all()
    made = selftest.document(facts, results)
    text = selftest.save(made, list(results), Path(run.fleet["options"]["output"]))
    return Conclusion(ok=made["ok"], text=text, report=None)


def conclude(run: Run, facts: dict[str, Facts], plan: FleetPlan, say: Say) -> Conclusion:
    """Make the report of the run's mode from the hosts' results."""
    mode = run.fleet["mode"]
    if mode == Mode.BENCH:
        return _bench(run, facts, plan, say)
    if not run.results.hosts():
        return _failure("" if run.halted else "No host here has been deployed. Run site.yml first.")
    return _tune(run) if mode == Mode.TUNE else _selftest(run, facts)
