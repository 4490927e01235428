"""The exporter on each host that has a job, and Prometheus on a monitor."""

import json

from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.services import METRICS_FOLDER, UNITS
from ...module_utils.contract.words import FreeForm
from .. import kit
from ..planning import hardware
from . import agent
from .common import Situation
from .record import Role
from .steps import Steps, combine

EXPORTER = "sparkfleet-exporter.service"
PROMETHEUS = "sparkfleet-prometheus.service"
USER = "sparkfleet-prometheus"
EXPORTER_FILES = [f"{UNITS}/{EXPORTER}", f"{METRICS_FOLDER}/exporter.json"]
PROMETHEUS_FILES = [f"{UNITS}/{PROMETHEUS}", f"{METRICS_FOLDER}/prometheus.yml", f"{METRICS_FOLDER}/alerts.yml"]


def _target(host: Situation, name: str, model: str = "") -> FreeForm:
    """Return Prometheus's entry for a host, or for one of its models."""
    labels = {"host": name, "instance": name, "__param_host": kit.slug(name)}
    if model:
        labels |= {"model": model, "__param_model": model}
    if host.fleet[name]["may_be_off"]:
        labels["may_be_off"] = "true"
    port = host.settings.metrics_port
    if name != host.name:
        # Other hosts are read through this host's proxy, which has the certificate that their doors want.
        port += 1
    return {"targets": [f"127.0.0.1:{port}"], "labels": labels}


def configuration(host: Situation) -> str:
    """Return the text of prometheus.yml."""
    watched, settings = {name: each for name, each in host.fleet.items() if each["watched"]}, host.settings
    jobs = {
        "hosts": [_target(host, name) for name in watched],
        "engines": [_target(host, name, model) for name, each in watched.items() for model in each["models"]],
    }
    interval = f"{settings.scrape_seconds}s"
    document: FreeForm = {
        "global": dict.fromkeys(("scrape_interval", "scrape_timeout", "evaluation_interval"), interval),
        "rule_files": ["alerts.yml"],
        "scrape_configs": [{"job_name": name, "static_configs": targets} for name, targets in jobs.items()],
    }
    if settings.alertmanager:
        document["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [settings.alertmanager]}]}]}
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def alerts(scrape_seconds: int) -> str:
    return kit.render("metrics/alerts.yml.j2", scrape=scrape_seconds)


def _exporter(host: Situation) -> Steps | None:
    if not host.own["watched"]:
        return host.removed(EXPORTER, EXPORTER_FILES)
    settings = host.settings
    host.require_port(settings.metrics_port, EXPORTER, "sparkfleet_metrics_port")
    is_unified = hardware.record(host.hardware)["unified"]
    config = {"port": settings.metrics_port, "data_dir": settings.data_dir, "unified": is_unified}
    texts = (kit.render(f"units/{EXPORTER}.j2", program=PROGRAM), json.dumps(config) + "\n")
    files = dict(zip(EXPORTER_FILES, texts, strict=True))
    return host.running(EXPORTER, files, restart=agent.is_outdated(host.facts))


def _prometheus(host: Situation) -> Steps | None:
    if not host.own["monitor"]:
        return host.removed(PROMETHEUS, PROMETHEUS_FILES)
    settings = host.settings
    port = settings.prometheus_port
    host.require_port(port, PROMETHEUS, "sparkfleet_prometheus_port")
    unit = kit.render(
        f"units/{PROMETHEUS}.j2", user=USER, folder=METRICS_FOLDER, port=port, days=settings.retention_days
    )
    files = dict(zip(PROMETHEUS_FILES, (unit, configuration(host), alerts(settings.scrape_seconds)), strict=True))
    is_missing = "prometheus" not in host.facts["packages"]
    steps = host.running(PROMETHEUS, files, restart=is_missing)
    if not steps:
        return None
    steps["users"] = [USER]
    if is_missing and host.may_install("Prometheus is not installed"):
        steps["packages"] = ["prometheus"]
        # What it recommends is an exporter that listens on every address.
        steps["recommends"] = False
    return steps


def decide(host: Situation) -> Steps | None:
    return combine(_exporter(host), _prometheus(host)) or None


ROLE = Role(
    name="metrics",
    order=110,
    summary="Runs an exporter on each host, and Prometheus on those in the group sparkfleet_monitors.",
    page="metrics",
    decide=decide,
    means="the exporter or Prometheus is not as the inventory wants it",
    files=[*EXPORTER_FILES, *PROMETHEUS_FILES],
    units=[EXPORTER, PROMETHEUS],
    needs=["gateway"],
    without_engines=True,
)
