"""Pins are resolved in a newly executed process, against a hub and a registry on loopback."""

import hashlib
import json
import os
import subprocess
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import lockfile, model_pins, pin_process, pins
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Vaulted

from lab.standins import hub
from tests.support import PLAIN, pinned

CONFIG = json.dumps({"architecture": "arm64", "config": {"Env": ["CUDA_VERSION=13.0.1"]}}).encode()
MANIFEST = json.dumps({"config": {"digest": f"sha256:{hashlib.sha256(CONFIG).hexdigest()}"}, "layers": [{"size": 7}]})
BOTH_FORMATS = ("config.json", "consolidated.safetensors", "model.safetensors")


class Registry(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body = MANIFEST.encode() if "/manifests/" in self.path else CONFIG
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def endpoint(tmp_path, serve):
    for name in ("org/gated", "org/model"):
        (tmp_path / name).mkdir(parents=True)
        for file in BOTH_FORMATS:
            (tmp_path / name / file).write_text("{}")
        hub.write_listing(tmp_path / name)
    return serve(hub.Hub(("127.0.0.1", 0), tmp_path, tmp_path))


def completed(folder, lock, models, renew=(), **variables):
    findings = Findings()
    plan = plan_fleet({"one": {"hardware": "dgx-spark", "models": models, **variables}}, folder, lock, findings)
    pins.complete(plan, ["one"], findings, renew)
    return plan.hosts["one"], findings


def files(host, lock):
    return [file.path for file in host.models["m"].weights(lock)]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_worker_pins_without_looking_up_a_proxy_or_showing_a_secret(tmp_path, endpoint, serve):
    registry = serve(ThreadingHTTPServer(("127.0.0.1", 0), Registry)).removeprefix("http://")
    models = {"m": {"model": "org/gated", "image": f"{registry}/engine:1"}}
    settings = {"hf_endpoint": endpoint, "hf_token": Vaulted(hub.TOKEN), "registries": {registry: {"insecure": True}}}
    if not (worker := os.fork()):
        try:
            # As on macOS, where that kills a forked process.
            urllib.request.getproxies = urllib.request.proxy_bypass = lambda *_: os._exit(6)
            real = subprocess.run
            subprocess.run = lambda command, **more: (
                os._exit(7) if hub.TOKEN in f"{command}{more.get('env')}" else real(command, **more)
            )
            host, findings = completed(tmp_path, lock := lockfile.Lock(), models, **settings)
            lockfile.save(tmp_path, lock.text())
            (tmp_path / "result").write_text(json.dumps([findings.text(), files(host, lock)]))
        finally:
            os._exit(0)
    assert os.waitpid(worker, 0)[1] == 0
    assert json.loads((tmp_path / "result").read_text()) == ["", ["config.json", "consolidated.safetensors"]]
    image = lockfile.load(tmp_path).images[f"{registry}/engine:1"]["arm64"]
    assert (image.digest, image.size) == (f"sha256:{hashlib.sha256(MANIFEST.encode()).hexdigest()}", 7)


def test_an_upgrade_that_finds_the_same_commit_keeps_both_formats(tmp_path, endpoint):
    lock, folder = pinned(), tmp_path / "org/model"
    lock.models["org/model@main"].commit = json.loads((folder / ".listing.json").read_text())["commit"]
    models = {"m": {**PLAIN, "port": 8000}, "other": {"model": "org/absent", "port": 8001}}
    host, findings = completed(tmp_path, lock, models, ["models"], hf_endpoint=endpoint)
    assert files(host, lock) == list(BOTH_FORMATS)
    assert f"error: one: other: {endpoint} has no model org/absent" in findings.text()


def test_a_geometry_that_cannot_be_read_is_reported(endpoint):
    warnings, pin = [], lockfile.ModelPin(commit="c" * 40, files=[])
    model_pins._describe(pin, f"{endpoint}/org/absent/resolve/main/config.json", False, warnings.append)
    assert pin.geometry is None
    assert "HTTP Error 404" in warnings[0]


def test_no_process_starts_while_nothing_is_missing_and_one_that_dies_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(pin_process, "_PROGRAM", "raise SystemExit('no module named yaml')")
    assert not completed(tmp_path, pinned(), {"m": PLAIN})[1].items
    text = completed(tmp_path, pinned(), {"m": PLAIN}, ["images"])[1].text()
    assert text == "error: the process that resolves pins ended with status 1. no module named yaml"


def test_a_hub_that_refuses_without_a_reason_is_quoted_without_one(tmp_path, serve):
    class Refusing(Registry):
        def do_GET(self):
            self.send_error(403)

    refusing = serve(ThreadingHTTPServer(("127.0.0.1", 0), Refusing))
    models = {"other": {"model": "org/absent"}}
    _, findings = completed(tmp_path, pinned(), models, [], hf_endpoint=refusing)
    assert "403 Forbidden. Check the network" in findings.text()
