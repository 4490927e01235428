import hashlib
import json
import os
import random
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.download import blobs, image, sources
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.fetching import cache
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import supply

LAYER = random.Random(0).randbytes(300_000)


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def described(data):
    return {"digest": digest(data), "size": len(data)}


MANIFEST = json.dumps({"config": described(b"{}"), "layers": [described(LAYER)]}).encode()
FILE = {"path": "layer", "size": len(LAYER), "hash": digest(LAYER)[7:]}


@pytest.fixture
def upstream(serve):
    """A registry with token logins, as Docker Hub has, that breaks off the layer's first download."""
    offsets = []

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            data = {digest(each): each for each in (MANIFEST, LAYER, b"{}")}.get(self.path.rpartition("/")[2])
            if self.path == "/token?service=lab&scope=repository%3Aorg%2Fengine%3Apull":
                data = b'{"token": "fresh"}'
            elif self.headers["Authorization"] != "Bearer fresh":
                self.send_response(401)
                self.send_header("WWW-Authenticate", f'Bearer realm="{url}/token",service="lab"')
                return self.end_headers()
            self.send_response(404 if data is None else 206 if start else 200)
            self.end_headers()
            offsets.extend([start] if data == LAYER else [])
            self.wfile.write(LAYER[:1000] if data == LAYER and offsets == [0] else (data or b"")[start:])

    url = serve(HTTPServer(("127.0.0.1", 0), Registry))
    place = {"registry": url[7:], "repository": f"{url[7:]}/org/engine", "ca": "", "insecure": True}
    return place, offsets


def copy(folder, place, wanted=MANIFEST):
    request = {"sources": {digest(wanted): [place]}, "secrets": {}, "stall_seconds": 1}
    return image.copy(
        {"name": "org/engine:nightly", "digest": digest(wanted)}, folder, request, sources.Reporter(print)
    )


def test_an_image_is_copied_with_a_token_resumes_and_is_mended(tmp_path, upstream):
    place, offsets = upstream
    assert [copy(tmp_path, place), copy(tmp_path, place), offsets] == [True, False, [0, 1000]]
    assert cache.blobs_of({"hashes": [], "digests": [digest(MANIFEST)]}, tmp_path) == set(os.listdir(tmp_path))
    (tmp_path / FILE["hash"]).write_bytes(LAYER[::-1])
    assert copy(tmp_path, place)
    assert (tmp_path / FILE["hash"]).read_bytes() == LAYER


def test_a_deleted_nightly_names_the_way_out(tmp_path, upstream):
    with pytest.raises(HostError, match="sparkfleet upgrade"):
        copy(tmp_path, upstream[0], b"gone")


@pytest.fixture
def peer(tmp_path, serve):
    (folder := tmp_path / "cache").mkdir()
    (folder / FILE["hash"]).write_bytes(LAYER)
    return serve(cache.Server(("127.0.0.1", 0), os.open(folder, os.O_RDONLY)))


def test_a_transfer_from_the_cache_resumes_also_when_it_is_passed_on_to_docker(tmp_path, serve, peer):
    for url in (peer, serve(cache.Server(("127.0.0.1", 0), sources.peer(peer)))):
        with sources.peer(url).open(FILE, {"Range": "bytes=1000-"}, 5) as response:
            assert (response.status, response.read()) == (206, LAYER[1000:])


@pytest.mark.parametrize("name", ["", "../cache/" + FILE["hash"], "0" * 64])
def test_the_cache_gives_nothing_but_a_file_by_its_hash(peer, name):
    with pytest.raises(OSError, match="404"):
        sources.peer(peer).open({"hash": name}, {}, 5)


def test_a_damaged_file_in_the_cache_is_passed_over_for_upstream(tmp_path, peer, upstream, monkeypatch):
    monkeypatch.setattr(blobs, "TRIES", 1)
    (tmp_path / "cache" / FILE["hash"]).write_bytes(LAYER[::-1])
    upstream[1].append("not the first")
    places, reporter = [sources.peer(peer), image.connect(upstream[0], "")[1]], sources.Reporter(print)
    blobs.Fetch(tmp_path / "own", "m", places, 1, reporter).run([FILE])
    cause = f"the fleet's cache at {peer} failed: its hash was wrong"
    assert reporter.warnings == [f"files of m came from {upstream[0]['registry']}, because {cause}"]
    assert (tmp_path / "own" / FILE["hash"]).read_bytes() == LAYER


def test_the_fastest_shared_link_comes_first():
    def links(*pairs):
        return [{"address": address, "speed": speed} for address, speed in pairs]

    own = links(("192.168.1.2/24", 10_000), ("10.9.0.2/30", 200_000))
    theirs = links(("192.168.1.1/24", 1000), ("10.8.0.1/30", 200_000), ("10.9.0.1/30", 200_000))
    assert supply.shared_links(own, theirs) == ["10.9.0.1", "192.168.1.1"]
