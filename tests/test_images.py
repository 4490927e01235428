"""Pulling, trying and removing images, against a scripted Docker. molecule/cache has both real image stores."""

import base64
import json
import os
import socket
import socketserver
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract import paths
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.base import containers, image_store, system
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.fetching import cache, images, pulling
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import pruning

from lab.rig import free_port

MIB = 1 << 20
DIGEST = f"sha256:{'a' * 64}"
IMAGE = {"name": "org/engine:nightly", "digest": DIGEST, "size": 100 * MIB}
TAG, REFERENCE = containers.tag(DIGEST), f"registry.invalid/org/engine@{DIGEST}"
CONTAINERD = {"DockerRootDir": "/data/docker", "DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}


class Docker(socketserver.ThreadingUnixStreamServer):
    """Has one image at most. Like the containerd store, it lists references by digest among the tags."""

    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), Api)
        self.names, self.pulls, self.events, self.in_use = [], [], [{"status": "done"}], False
        self.info, self.missing = {"DockerRootDir": str(path.parent)}, ()

    def handle_error(self, *_):
        """A client hangs up on a stalled pull."""

    def command(self, *argv, **_):
        if argv[1] == "tag":
            self.names.append(argv[3])
        elif self.in_use and self.names == [argv[2]]:
            return 1, "conflict: container 1f is using its referenced image"
        else:
            self.names.remove(argv[2])
        return 0, ""


class Api(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, documents):
        self.send_response(status)
        self.end_headers()
        for document in documents:
            self.wfile.write(json.dumps(document).encode() + b"\r\n")

    def do_GET(self):
        docker, path = self.server, urlsplit(self.path).path
        image = {"Id": "id", "RepoTags": docker.names}
        known = {"/info": docker.info, "/images/json": [image] if docker.names else []}
        known |= {f"/images/{name}/json": image for name in docker.names and ["id", *docker.names]}
        self.reply(200 if path in known else 404, [known.get(path)])

    def do_POST(self):
        repository = parse_qs(urlsplit(self.path).query)["fromImage"][0]
        self.server.pulls.append((repository, json.loads(base64.urlsafe_b64decode(self.headers["X-Registry-Auth"]))))
        if repository.startswith(self.server.missing):
            return self.reply(404, [{"message": "it is not there"}])
        self.reply(200, self.server.events)


@pytest.fixture
def docker(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("docker")
    monkeypatch.setattr(paths, "STATE", folder / "state")
    monkeypatch.setattr(containers, "SOCKET", str(folder / "socket"))
    monkeypatch.setattr(pulling, "LOGINS", folder / "config.json")
    with Docker(folder / "socket") as server:
        monkeypatch.setattr(system, "attempt", server.command)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def pull(*registries, **changes):
    places = [{"registry": name, "repository": f"{name}/org/engine", "ca": ""} for name in registries]
    request = {"releases": [{"image": IMAGE}], "sources": {DIGEST: places}, "data_dir": str(paths.STATE)}
    return images.pull({**request, "stall_seconds": 1, "secrets": {}, **changes}, print)


def test_a_tls_greeting_gets_a_status_line_so_that_containerd_goes_on_to_http(tmp_path, serve):
    url = serve(cache.Server(("127.0.0.1", 0), os.open(tmp_path, os.O_RDONLY)))
    greeting = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), greeting, False, "cache").do_handshake()
    whole = greeting.read()
    for sent in (whole, whole.replace(b"\n", b"x")):
        with socket.create_connection(("127.0.0.1", urlsplit(url).port), 2) as connection:
            connection.sendall(sent)
            assert connection.recv(5) == b"HTTP/"


@pytest.mark.parametrize(
    ("info", "config", "folder"),
    [
        ({}, "", "/var/lib"),
        ({"DockerRootDir": "/data/docker", "DriverStatus": [["Backing Filesystem", "extfs"]]}, "", "/data/docker"),
        (CONTAINERD, '#root = "/old"\n[plugins.other]\n  root = "/its/own"', "/var/lib/containerd"),
        (CONTAINERD, "version = 3\nroot = '/big disk'  # moved\n[grpc]", "/big disk"),
        (
            {**CONTAINERD, "Containerd": {"Address": "/var/run/docker/containerd/containerd.sock"}},
            "",
            "/data/docker/containerd",
        ),
    ],
)
def test_the_folder_that_docker_fills(tmp_path, monkeypatch, info, config, folder):
    (tmp_path / "config.toml").write_text(config)
    monkeypatch.setattr(image_store, "CONTAINERD_CONFIG", tmp_path / "config.toml")
    assert image_store.folder(info) == folder


def test_room_is_sought_in_containerds_folder(docker, monkeypatch):
    monkeypatch.setattr(image_store, "CONTAINERD_CONFIG", paths.STATE / "none")
    docker.info = CONTAINERD
    with pytest.raises(HostError, match="GiB in /var/lib/containerd,"):
        pull("registry.invalid", releases=[{"image": {**IMAGE, "size": 1 << 50}}])


def test_progress_is_dockers_own_count():
    progress = pulling.Progress()
    for layer, status, current, total in [
        ("nightly", "Pulling from org/engine", 0, 0),
        ("old", "Already exists", 0, 0),
        ("a", "Pulling fs layer", 0, 0),
        ("b", "Pulling fs layer", 0, 0),
        ("a", "Downloading", 5 * MIB, 30 * MIB),
        ("a", "Download complete", 0, 0),
        ("a", "Extracting", 7, 0),
        ("a", "Pull complete", 0, 0),
        ("b", "Downloading", 12 * MIB, 40 * MIB),
    ]:
        assert progress.add({"id": layer, "status": status, "progressDetail": {"current": current, "total": total}})
    assert progress.line(IMAGE) == "org/engine:nightly: 1 of 2 new layers, 42 MiB of at most 100 MiB downloaded"


def test_a_pull_is_given_up_when_its_count_stands_still_and_not_while_it_moves(docker):
    def events(counts):
        for count in counts:
            time.sleep(0.02)
            yield {"id": "a", "status": "Downloading", "progressDetail": {"current": count}}

    docker.events = events([1] * 100)
    with pytest.raises(HostError, match=r"no progress for 0\.25 s"):
        pull("registry.invalid", stall_seconds=0.05)
    docker.events = events(range(20))
    assert pull("registry.invalid", stall_seconds=0.05)["changed"]


def test_an_error_in_the_middle_of_a_pull_leaves_no_receipt(docker):
    docker.events = [{"status": "Pulling fs layer", "id": "a"}, {"errorDetail": {"message": "no space left"}}]
    with pytest.raises(HostError, match=r"registry\.invalid failed: no space left\.$"):
        pull("registry.invalid")
    assert not images.receipt(DIGEST).exists()


def test_an_image_that_the_registry_lacks_names_the_way_out(docker):
    docker.missing = "registry.invalid"
    with pytest.raises(HostError, match="sparkfleet upgrade"):
        pull("registry.invalid")


def test_each_source_that_was_passed_over_is_reported_with_its_cause(docker, tmp_path):
    docker.missing, port = "mirror.invalid", free_port()
    result = pull("mirror.invalid", "registry.invalid", peers=[f"http://127.0.0.1:{port}"], bundle=str(tmp_path))
    (warning,) = result["warnings"]
    assert warning.startswith("the image org/engine:nightly came from registry.invalid, because there is no bundle at")
    assert f"lets port {port} through" in warning
    assert warning.endswith("mirror.invalid failed: it is not there")
    assert images.receipt(DIGEST).read_text() == REFERENCE


def test_a_cache_that_lacks_the_image_is_reported(docker, tmp_path, serve):
    url = serve(cache.Server(("127.0.0.1", 0), os.open(tmp_path, os.O_RDONLY)))
    assert pull("registry.invalid", peers=[url])["warnings"][0].endswith(f"cache at {url} failed: it lacks the image")


@pytest.mark.parametrize(("logins", "user"), [({}, "root"), ({"docker.io": "ann:a:b"}, "ann")])
def test_the_inventorys_login_comes_before_the_one_that_root_has_stored(docker, logins, user):
    stored = {"https://index.docker.io/v1/": {"auth": base64.b64encode(b"root:a:b").decode()}}
    pulling.LOGINS.write_text(json.dumps({"auths": stored}))
    assert pull("docker.io", secrets={"logins": logins})["warnings"] == []
    assert [(login["username"], login["password"]) for _, login in docker.pulls] == [(user, "a:b")]


def sweep(docker, names, pulled=True):
    docker.names[:] = names
    if pulled:
        system.write(images.receipt(DIGEST), REFERENCE)
    return pruning.sweep([], set())


def test_pruning_drops_the_reference_that_the_containerd_store_lists_as_a_tag(docker):
    assert sweep(docker, [REFERENCE, TAG]) == pruning.Swept(removed=[f"image {DIGEST[:19]}"])
    assert (docker.names, images.receipt(DIGEST).exists()) == ([], False)


@pytest.mark.parametrize(
    ("names", "pulled", "left"),
    [
        ([TAG], False, [TAG]),
        ([REFERENCE, TAG], False, [REFERENCE]),
        ([REFERENCE, TAG, "mine:1"], True, ["mine:1"]),
        ([REFERENCE, TAG, "registry.invalid/org/engine:1"], True, [REFERENCE, "registry.invalid/org/engine:1"]),
    ],
)
def test_an_image_that_is_the_users_too_stays_and_is_not_called_removed(docker, names, pulled, left):
    swept = sweep(docker, names, pulled)
    assert (docker.names, swept.removed, swept.warnings) == (left, [], [])
    assert "stays" in swept.notes[0]


def test_an_image_in_use_is_reported_and_goes_in_a_later_prune(docker):
    docker.in_use = True
    swept = sweep(docker, [REFERENCE, TAG])
    assert (swept.removed, "container 1f" in swept.warnings[0]) == ([], True)
    docker.in_use = False
    assert pruning.sweep([], set()).removed
    assert docker.names == []


def test_pruning_says_when_docker_does_not_answer(docker):
    Path(containers.SOCKET).unlink()
    assert sweep(docker, [REFERENCE, TAG]).warnings == ["no image was removed: Docker does not answer"]


def rehearse(monkeypatch, probe=(0, "Available devices:\n  CUDA0: RTX"), parse=(0, "")):
    replies = {"nvidia-smi": (0, "GPU 0"), "llama-server": probe, "parse": parse}
    monkeypatch.setattr(images, "_try", lambda _, argv: replies[argv[0]])
    request = {
        "releases": [{"id": "1", "name": "m", "image": IMAGE, "devices": ["nvidia.com/gpu=all"]}],
        "commands": {"1": ["parse"]},
        "gpu_probes": {"1": {"argv": ["llama-server", "--list-devices"], "expect": r"CUDA\d"}},
    }
    return images.rehearse(request, print)


def test_an_engine_that_lists_no_gpu_is_refused_with_what_it_said(monkeypatch):
    assert rehearse(monkeypatch) == {"changed": False, "warnings": []}
    result = rehearse(monkeypatch, probe=(0, "failed to initialize CUDA: forward compatibility\nAvailable devices:"))
    assert result["refused"]
    assert "would run on the CPU" in result["error"]
    assert "said: failed to initialize CUDA: forward compatibility" in result["error"]


@pytest.mark.parametrize("trial", [{"parse": (77, "noise\nthe cause")}, {"probe": (127, "the cause")}])
def test_a_check_that_could_not_run_is_a_warning_with_its_cause(monkeypatch, trial):
    (warning,) = rehearse(monkeypatch, **trial)["warnings"]
    assert ("NOT CHECKED" in warning, warning.endswith(": the cause")) == (True, True)


@pytest.mark.parametrize(("status", "words"), [(1, "refused the arguments"), (124, "did not end"), (125, "Docker")])
def test_only_the_engines_own_no_counts_against_the_release(monkeypatch, status, words):
    result = rehearse(monkeypatch, parse=(status, "output"))
    assert (words in result["error"], bool(result.get("refused"))) == (True, status == 1)
