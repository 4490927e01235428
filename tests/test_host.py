import ast
import csv
import json
import os
import socket
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract import paths
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.memory import memory_demand
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.state import is_proven, quarantined
from ansible_collections.sparkfleet.kit.plugins.module_utils.download import blobs, model
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.base import (
    containers,
    deadline,
    lease,
    records,
    system,
)
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.fetching import layout, weights
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.probing import memory
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import survey
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import work
from hypothesis import given
from hypothesis import strategies as st

from lab.standins import hub
from tests.support import GIB, ROOT


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "STATE", tmp_path / "state")
    monkeypatch.setattr(paths, "RUN", tmp_path / "run")
    monkeypatch.setattr(model, "USER_CACHES", ())


def test_host_code_needs_only_the_standard_library_of_python_3_10():
    for path in (ROOT / "plugins/module_utils").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 10))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                assert node.level <= len(path.relative_to(ROOT / "plugins/module_utils").parts)
                names = [] if node.level else [node.module]
            assert {name.split(".")[0] for name in names} <= sys.stdlib_module_names, path


@pytest.mark.parametrize(
    ("entrypoint", "expected"),
    [
        (["vllm", "serve"], ([], ["m"])),
        (["/usr/local/bin/vllm"], ([], ["serve", "m"])),
        ([], ([], ["vllm", "serve", "m"])),
        (["/opt/nvidia/nvidia_entrypoint.sh"], ([], ["vllm", "serve", "m"])),
        (["/bin/bash", "-c"], (["--entrypoint", "vllm"], ["serve", "m"])),
    ],
)
def test_the_command_is_never_doubled_by_the_images_entrypoint(entrypoint, expected):
    assert containers.launch(entrypoint, ["vllm", "serve", "m"]) == expected


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n")))
def test_a_path_cannot_add_mount_options(path):
    assert next(csv.reader(containers.mount(path, "/m")[1:])) == [
        "type=bind",
        f"source={path}",
        "target=/m",
        "readonly",
    ]


@pytest.mark.parametrize(
    ("gib", "share", "unified", "cores", "jobs"),
    [(61, 0.9, False, 32, 4), (121, 0.85, True, 20, 1), (512, 0.9, False, 8, 8)],
)
def test_compilers_are_capped_by_memory(gib, share, unified, cores, jobs):
    assert memory.compile_jobs({"memory": {"share": share, "unified": unified}}, gib * GIB, cores) == jobs


def test_the_lock_has_one_owner_until_it_expires_or_is_abandoned():
    a, b = {"run": "a"}, {"run": "b"}
    assert lease.take(a, 60) is None
    assert lease.take(b, 60)["run"] == "a"
    assert not lease.give_back("b")
    assert lease.take(b, -1, abandoned="a") is None
    assert lease.take(a, 60) is None


def test_a_record_from_a_newer_sparkfleet_is_not_misread():
    system.save(paths.STATE / "state.json", {"format": 2})
    with pytest.raises(HostError, match="has format 2"):
        records.Records().state()


def test_records_of_format_1_open_whole(monkeypatch):
    monkeypatch.setattr(paths, "STATE", ROOT / "tests/formats/host")
    found = survey.deployment()
    release = found["servers"]["smol"]["release"]
    assert (release["id"], found["previous"][0]["id"]) == ("8de2d2ee0df9", "e96477eb51c1")
    assert "--ctx-size 2048" in work.describe([release])
    assert str(containers.weights_folder(release)) == "/var/lib/sparkfleet/weights/b19cc3be59ccf216"
    assert memory_demand(release, [{"uuid": "system", "total": GIB}]) == {"system": 144810464}
    assert "wrong answer" in quarantined(found["state"], records.Records().release("ed177f5181e7"))["why"]
    assert [entry["event"] for entry in records.Records().history(2)] == ["rolled back", "unheld"]


def download(tmp_path, endpoint, name, token="", **changes):
    folder = tmp_path / "hub" / name
    (folder / "sub").mkdir(parents=True, exist_ok=True)
    (folder / "sub/big file").write_bytes(b"weights" * 200_000)
    (folder / "empty").touch()
    hub.write_listing(folder)
    listing = json.loads((folder / ".listing.json").read_text())
    files = [
        {"path": each["path"], "size": each["size"], "hash": each.get("lfs", each)["oid"], **changes}
        for each in listing["files"]
    ]
    release = {
        "data_dir": str(tmp_path / "data"),
        "weights": {"id": "x", "repository": name, "commit": listing["commit"], "files": files},
    }
    request = {
        "releases": [release],
        "endpoint": endpoint,
        "caches": [],
        "stall_seconds": 1,
        "proxy": {},
        "secrets": {"token": token},
    }
    weights.fetch(request, print)
    return release


@pytest.fixture
def hub_url(serve, tmp_path):
    return serve(hub.Hub(("127.0.0.1", 0), tmp_path / "hub", tmp_path))


def test_a_gated_model_needs_its_token(tmp_path, hub_url):
    with pytest.raises(HostError, match="set HF_TOKEN"):
        download(tmp_path, hub_url, "org/gated")
    assert layout.present(download(tmp_path, hub_url, "org/gated", hub.TOKEN))


def test_a_file_that_never_matches_its_hash_ends_the_download(tmp_path, hub_url, monkeypatch):
    monkeypatch.setattr(blobs, "TRIES", 2)
    with pytest.raises(HostError, match="its hash was wrong"):
        download(tmp_path, hub_url, "org/open", hash="0" * 64)
    assert not (tmp_path / "data/weights").exists()


def test_the_token_does_not_follow_a_redirect_to_another_server(tmp_path, serve, hub_url):
    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", hub_url + self.path)
            self.end_headers()

    front = serve(HTTPServer(("127.0.0.1", 0), Redirect))
    with pytest.raises(HostError, match="401"):
        download(tmp_path, front, "org/gated", hub.TOKEN)
    assert layout.present(download(tmp_path, front, "org/open", hub.TOKEN))


def test_a_call_that_blocks_ends_and_says_where(tmp_path):
    os.mkfifo(pipe := tmp_path / "never written")
    with pytest.raises(HostError, match=r"the call did not end within 0.1 s: it is stuck in system.read"):
        deadline.within(0.1, "the call", lambda: system.read(pipe))
    pipe.write_text("")


def test_a_frozen_docker_is_waited_for_once(tmp_path, monkeypatch):
    for name, value in (("SOCKET", str(tmp_path / "d.sock")), ("_PATIENCE", 0.5), ("_silent_until", 0)):
        monkeypatch.setattr(containers, name, value)
    with socket.socket(socket.AF_UNIX) as frozen:
        frozen.bind(containers.SOCKET)
        frozen.listen()
        assert [containers.ask(path) for path in ("/info", "/containers/json")] == [None, None]
        frozen.accept()[0].close()
        frozen.setblocking(False)
        with pytest.raises(BlockingIOError):
            frozen.accept()


def test_the_last_good_release_of_a_record_from_before_probation_is_proven(monkeypatch):
    monkeypatch.setattr(paths, "STATE", ROOT / "tests/formats/host")
    assert is_proven(records.Records().state(), "smol")
