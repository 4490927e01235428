"""Downloads from the stand-in hub, and pins from a scripted registry."""

import hashlib
import json
import time
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.download import blobs, model, sources
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import image_pins
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.references import Image
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Registry
from hypothesis import given
from hypothesis import strategies as st

from lab.rig import free_port
from lab.standins import hub

CONTENT = b"weights" * 200_000
FILE = {"path": "m.gguf", "size": len(CONTENT), "hash": hashlib.sha256(CONTENT).hexdigest()}


@pytest.fixture
def download(tmp_path, serve, monkeypatch):
    """Fetches a large file, and returns the warnings."""
    monkeypatch.setattr(model, "USER_CACHES", ())
    monkeypatch.setattr(blobs, "TRIES", 1)
    (folder := tmp_path / "hub/org/m").mkdir(parents=True)
    (folder / "m.gguf").write_bytes(CONTENT)
    hub.write_listing(folder)
    request = {"endpoint": serve(hub.Hub(("127.0.0.1", 0), tmp_path / "hub", tmp_path)), "caches": []}

    def run(**changes):
        weights, reporter = {"repository": "org/m", "commit": "main", "files": [FILE]}, sources.Reporter(print)
        model.copy(weights, tmp_path / "blobs", {**request, "stall_seconds": 5, **changes}, reporter)
        assert (tmp_path / "blobs" / FILE["hash"]).read_bytes() == CONTENT
        return reporter.warnings

    return run


def test_the_first_request_has_a_range_too(download, tmp_path):
    assert download() == []
    assert (tmp_path / "requests.log").read_text() == "m.gguf 0\n"


def test_a_rate_limit_is_waited_out_and_costs_no_try(download, tmp_path):
    (tmp_path / "fault").write_text("limit 1")
    assert download() == []
    assert not (tmp_path / "fault").exists()


def test_a_wait_of_hours_is_refused_at_once(download, tmp_path):
    (tmp_path / "fault").write_text("limit 7200")
    with pytest.raises(HostError, match="it answered 429, and asks for a further wait of 7200 s"):
        download()


def headers(**values):
    message = Message()
    for name, value in values.items():
        message[name.replace("_", "-")] = value
    return message


@pytest.mark.parametrize(
    ("values", "seconds"),
    [
        ({"ratelimit": '"resolvers";r=0;t=55', "Retry_After": "3"}, 55),
        ({"ratelimit": '"resolvers";r=9;t=55', "Retry_After": " 3 "}, 3),
        ({"Retry_After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry_After": "soon"}, None),
        ({}, None),
    ],
)
def test_the_wait_that_a_server_asks_for(values, seconds):
    assert sources.wait_asked(headers(**values)) == seconds


def test_a_wait_can_be_given_as_a_date():
    assert 90 < sources.wait_asked(headers(Retry_After=formatdate(time.time() + 100, usegmt=True))) <= 100


@given(st.text(st.characters(codec="ascii")), st.text(st.characters(codec="ascii")))
def test_no_header_breaks_the_reading_of_a_wait(limit, after):
    assert (sources.wait_asked(headers(RateLimit=limit, Retry_After=after)) or 0) >= 0


def test_a_cache_that_does_not_answer_is_reported_with_its_port_but_only_if_it_was_needed(download):
    peers = [f"http://127.0.0.1:{(port := free_port())}"]
    (warning,) = download(peers=peers)
    assert warning.startswith("files of org/m came from http://127.0.0.1")
    assert f"lets port {port} through" in warning
    assert download(peers=peers) == []


@pytest.mark.parametrize(("name", "cause"), [("other", "lacks it"), (FILE["hash"], "is damaged")])
def test_a_bundle_that_cannot_give_a_file_is_reported(download, tmp_path, name, cause):
    (tmp_path / "bundle/blobs").mkdir(parents=True)
    (tmp_path / "bundle/blobs" / name).write_bytes(b"junk")
    assert cause in download(bundle=str(tmp_path / "bundle"))[0]


@pytest.fixture
def registry(serve):
    """Has org/engine:nightly for two architectures, with an attestation, and gives a token to anyone."""
    routes, heard = {}, []

    def put(kind, document):
        content = json.dumps(document).encode()
        routes[f"/v2/org/engine/{kind}/{(digest := f'sha256:{hashlib.sha256(content).hexdigest()}')}"] = content
        return {"digest": digest}

    index = [{"digest": "sha256:0", "platform": {"architecture": "unknown", "os": "unknown"}}]
    for name in ("amd64", "arm64"):
        config = {"architecture": name, "created": "2026-12-01T10:00:00Z", "config": {"Env": ["CUDA_VERSION=13.0.1"]}}
        manifest = put("manifests", {"config": put("blobs", config), "layers": [{"size": 3}, {"size": 4}]})
        index.append({**manifest, "platform": {"architecture": name, "os": "linux"}})
    routes["/v2/org/engine/manifests/nightly"] = json.dumps({"manifests": index}).encode()
    routes["/v2/org/engine/manifests/portal"] = b"<html>Sign in to the Wi-Fi</html>"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers["Authorization"])
            body = b'{"access_token": "t"}' if self.path.startswith("/token?") else routes.get(self.path)
            if "/v2/" in self.path and (heard[-1] != "Bearer t" or "private" in self.path):
                self.send_response(401)
                self.send_header("WWW-Authenticate", f'Bearer realm="{url}/token",service="lab"')
            else:
                self.send_response(200 if body else 404)
            self.end_headers()
            self.wfile.write(body or b"")

    url = serve(HTTPServer(("127.0.0.1", 0), Handler))
    return url.removeprefix("http://"), index[1:], heard


def pin(name, **settings):
    places = [(Image.parse(name), Registry(**{"insecure": True, **settings}))]
    return image_pins.pin(name, places, Path("/none"), ("amd64", "arm64"))


def test_an_image_is_pinned_for_each_architecture_with_one_token(registry):
    address, index, heard = registry
    pins = pin(f"{address}/org/engine:nightly")
    assert {name: each.digest for name, each in pins.items()} == {
        each["platform"]["architecture"]: each["digest"] for each in index
    }
    assert (pins["arm64"].size, pins["arm64"].created, pins["arm64"].cuda) == (7, "2026-12-01", "13.0.1")
    assert heard.count(None) == 2


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("engine:typo", {}, "has no such image or tag"),
        ("engine:portal", {}, "answered badly"),
        ("private:1", {"username": "ann", "password": "secret"}, "never sent over plain HTTP"),
        ("engine:nightly", {"insecure": False}, "could not be trusted"),
        ("engine:nightly", {"insecure": False, "ca_file": "ca.pem"}, "ca.pem holds no certificate"),
    ],
)
def test_a_registrys_trouble_is_named(registry, name, settings, message):
    with pytest.raises(BadInput, match=message):
        pin(f"{registry[0]}/org/{name}", **settings)
    assert set(registry[2]) <= {None, "Bearer t"}
