"""The exporter on each host that has a job, and Prometheus on a monitor."""

import json

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.memory import holder_label
from ...module_utils.contract.paths import PROGRAM
from .. import kit
from ..planning import hardware
from . import agent
from .common import UNITS, Situation

EXPORTER, PROMETHEUS = OWN_UNITS = ["sparkfleet-exporter.service", "sparkfleet-prometheus.service"]
USER = "sparkfleet-prometheus"
# The same as on hosts, which spares every run the import of the exporter.
FOLDER = "/etc/sparkfleet-metrics"
EXPORTER_FILES = [f"{UNITS}/{EXPORTER}", f"{FOLDER}/exporter.json"]
PROMETHEUS_FILES = [f"{UNITS}/{PROMETHEUS}", f"{FOLDER}/prometheus.yml", f"{FOLDER}/alerts.yml"]
FILES = [*EXPORTER_FILES, *PROMETHEUS_FILES]


def _target(host: Situation, name: str, model: str = "") -> Doc:
    """Other hosts are read through this host's proxy, which has the certificate that their doors want."""
    labels = {"host": name, "instance": name, "__param_host": kit.slug(name)}
    labels |= {"model": model, "__param_model": model} if model else {}
    labels |= {"may_be_off": "true"} if host.fleet[name]["may_be_off"] else {}
    return {"targets": [f"127.0.0.1:{host.settings.metrics_port + (name != host.name)}"], "labels": labels}


def configuration(host: Situation) -> str:
    watched, settings = {name: each for name, each in host.fleet.items() if each["watched"]}, host.settings
    jobs = {
        "hosts": [_target(host, name) for name in watched],
        "engines": [_target(host, name, model) for name, each in watched.items() for model in each["models"]],
    }
    interval = f"{settings.scrape_seconds}s"
    document: Doc = {
        "global": dict.fromkeys(("scrape_interval", "scrape_timeout", "evaluation_interval"), interval),
        "rule_files": ["alerts.yml"],
        "scrape_configs": [{"job_name": name, "static_configs": targets} for name, targets in jobs.items()],
    }
    if settings.alertmanager:
        document["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [settings.alertmanager]}]}]}
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def alerts(scrape_seconds: int) -> str:
    return kit.render("metrics/alerts.yml.j2", scrape=scrape_seconds)


def _exporter(host: Situation) -> Doc | None:
    if not host.own.get("watched"):
        return host.service(EXPORTER, dict.fromkeys(EXPORTER_FILES, ""), wanted=False)
    config = {"port": host.settings.metrics_port, "data_dir": host.settings.data_dir}
    config["unified"] = hardware.record(host.hardware)["unified"]
    texts = (kit.render(f"units/{EXPORTER}.j2", program=PROGRAM), json.dumps(config) + "\n")
    return host.service(EXPORTER, dict(zip(EXPORTER_FILES, texts, strict=True)), True, agent.program_is_outdated(host))


def _prometheus(host: Situation) -> Doc | None:
    if not host.own.get("monitor"):
        return host.service(PROMETHEUS, dict.fromkeys(PROMETHEUS_FILES, ""), wanted=False)
    settings = host.settings
    values = {"user": USER, "folder": FOLDER, "port": settings.prometheus_port, "days": settings.retention_days}
    texts = (kit.render(f"units/{PROMETHEUS}.j2", **values), configuration(host), alerts(settings.scrape_seconds))
    is_missing = "prometheus" not in host.facts["packages"]
    steps = host.service(PROMETHEUS, dict(zip(PROMETHEUS_FILES, texts, strict=True)), True, is_missing)
    if steps and is_missing and host.may_install("Prometheus is not installed"):
        # What it recommends is an exporter that listens on every address.
        steps |= {"packages": ["prometheus"], "recommends": False}
    return steps and {**steps, "users": [USER]}


def decide(host: Situation) -> Doc | None:
    uses = (("watched", EXPORTER, "metrics_port"), ("monitor", PROMETHEUS, "prometheus_port"))
    for job, unit, variable in uses:
        holder = host.facts["listeners"].get(str(port := getattr(host.settings, variable)))
        if host.own.get(job) and holder and holder.get("unit") != unit:
            host.findings.error(
                f"port {port} is held by {holder_label(holder)}. Stop it, or change sparkfleet_{variable}."
            )
    steps: Doc = {}
    for part in filter(None, (_exporter(host), _prometheus(host))):
        steps |= {key: steps[key] + value if key in steps else value for key, value in part.items()}
    return steps or None
