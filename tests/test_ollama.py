"""Ollama's store, against a scripted Ollama that copies a GGUF when it imports one, as 0.30 to 0.33 do."""

import hashlib
import json
from pathlib import Path

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import ollama

GGUF = b"GGUF and then the weights"


class Ollama:
    def __init__(self, store, version, copies):
        self.store, self.version, self.copies, self.loaded = store, version, copies, None
        self.manifest = store / "manifests/registry.ollama.ai/library/sparkfleet-source/latest"

    def blob(self, digest):
        return self.store / "blobs" / digest.replace(":", "-")

    def text(self, path, body=None):
        if path == "/api/create":
            (digest,) = body["files"].values()
            if self.copies:
                content = self.blob(digest).read_bytes()
                self.blob(digest := f"sha256:{hashlib.sha256(content).hexdigest()}").write_bytes(content)
            self.manifest.parent.mkdir(parents=True)
            self.manifest.write_text(
                json.dumps({"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": digest}]})
            )
        elif path == "/api/generate":
            layers = {each["mediaType"]: each["digest"] for each in json.loads(self.manifest.read_text())["layers"]}
            self.loaded = self.blob(layers["application/vnd.ollama.image.model"]).read_bytes()
        return json.dumps({"version": self.version})


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.setattr(ollama, "_HEADER_BYTES", 4)
    (tmp_path / "m.gguf").write_bytes(GGUF)
    names = {"name": "m", "slug": "m", "aliases": [], "task": "chat"}
    return {**names, "data_dir": str(tmp_path), "weights": {"path": str(tmp_path / "m.gguf")}}


def loaded(release, version, copies):
    ollama.lay_out(release)
    ollama.load(release, server := Ollama(Path(release["data_dir"], "ollama-stores/m"), version, copies))
    return server.loaded


@pytest.mark.parametrize(("version", "copies"), [("0.24.0", False), ("0.30.0", True), ("1.2.0-rc1", True)])
def test_ollama_loads_the_weights_and_not_zeros(release, version, copies):
    assert loaded(release, version, copies) == GGUF


def test_a_build_with_no_version_that_copies_is_refused(release):
    with pytest.raises(HostError, match="made its own copy"):
        loaded(release, "0.0.0", copies=True)


def test_a_split_gguf_is_refused(release):
    files = [{"path": f"m-0000{part}-of-00002.gguf", "hash": str(part) * 64} for part in (1, 2)]
    with pytest.raises(HostError, match="split into parts"):
        ollama.lay_out({**release, "weights": {"id": "x", "mount": "/models", "files": files}})
