"""Turns a release into a `docker run` command, and asks Docker what it has."""

from __future__ import annotations

import csv
import http.client
import io
import json
import os
import socket
import time
from pathlib import Path
from typing import Any

from ...contract.errors import HostError
from ...contract.release import Release, Weights, all_weights
from ...contract.words import FreeForm
from . import system

# A local tag keeps `docker image prune` away, and means the same in both of Docker's image stores.
TAG = "sparkfleet.local/engine"
SOCKET = "/var/run/docker.sock"
LABEL = "sparkfleet.release"
_PATIENCE = 30
# A frozen Docker is waited for once, and not again for each question.
_silent_until = 0.0


class Socket(http.client.HTTPConnection):
    """A connection to Docker's API."""

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(SOCKET)


def ask(path: str) -> Any:
    """Read from the engine's socket, at a tenth of the cost of the docker command. None if there is no answer."""
    global _silent_until
    if time.monotonic() < _silent_until:
        return None
    connection = Socket("docker", timeout=_PATIENCE)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return json.load(response) if response.status == 200 else None
    except TimeoutError:
        _silent_until = time.monotonic() + _PATIENCE
        return None
    except (OSError, ValueError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def tag(digest: str) -> str:
    return f"{TAG}:{digest.removeprefix('sha256:')}"


def image(reference: str) -> FreeForm | None:
    return ask(f"/images/{reference}/json")


def staged_digests() -> list[str]:
    tags = [name for entry in ask("/images/json") or [] for name in entry.get("RepoTags") or []]
    return [name.replace(f"{TAG}:", "sha256:") for name in tags if name.startswith(f"{TAG}:")]


def launch(entrypoint: list[str], argv: list[str]) -> tuple[list[str], list[str]]:
    """Return Docker's options and the container's command that together run argv, whatever the image starts with."""
    words = [os.path.basename(word) for word in entrypoint[:1]] + entrypoint[1:]
    if words == argv[: len(words)]:
        return [], argv[len(words) :]
    if len(words) == 1 and "entrypoint" in words[0]:
        return [], argv  # a wrapper, such as NGC's, which prepares the environment and runs its arguments
    return ["--entrypoint", argv[0]], argv[1:]


def mount(source: str | Path, target: str | Path, writable: bool = False) -> list[str]:
    line = io.StringIO()
    fields = ["type=bind", f"source={source}", f"target={target}", *([] if writable else ["readonly"])]
    csv.writer(line, lineterminator="").writerow(fields)
    return ["--mount", line.getvalue()]


def weights_folder(release: Release, weights: Weights | None = None) -> Path:
    weights = weights or release["weights"]
    if "path" not in weights:
        return Path(release["data_dir"]) / "weights" / weights["id"]
    path = Path(weights["path"])
    return path if path.is_dir() else path.parent


def cache_folder(data_dir: str, digest: str) -> Path:
    """Return an image's own compile cache, so that a bad nightly cannot spoil the kernels of the release before it."""
    return Path(data_dir) / "cache" / digest.removeprefix("sha256:")[:16]


def _weights_mounts(release: Release, weights: Weights) -> list[str]:
    folder = weights_folder(release, weights)
    if "path" not in weights:
        return mount(folder / weights["subfolder"], weights["mount"])
    # A snapshot in a Hugging Face cache is a folder of links, whose targets have to come along.
    targets = {path.resolve().parent for path in folder.rglob("*") if path.is_symlink() and path.is_file()}
    return [word for place in sorted({folder} | targets) for word in mount(place, place)]


def _settings(release: Release, env: dict[str, str], scratch: Path, with_weights: bool) -> list[str]:
    """Return Docker's options for the environment, files and devices. The first goes by file: arguments show in ps."""
    system.write(scratch / "env", "".join(f"{name}={value}\n" for name, value in env.items()))
    options = ["--env-file", str(scratch / "env")]
    for number, (target, text) in enumerate(sorted(release["files"].items())):
        system.write(scratch / f"file{number}", text, 0o644)
        options += mount(scratch / f"file{number}", target)
    # Docker refuses two mounts in one place, and a model's own folder is mounted already.
    own = str(weights_folder(release)) if "path" in release["weights"] and with_weights else ""
    for source, _, target in (each.partition(":") for each in release.get("mounts", [])):
        if own != str(Path(target or source)):
            options += mount(source, target or source)
    return options + [word for device in release["devices"] for word in ("--device", device)]


def _run(release: Release, options: list[str], argv: list[str]) -> list[str]:
    name = tag(release["image"]["digest"])
    found = image(name)
    if not found:
        raise HostError(f"the image {release['image']['name']} is not on the host. Run site.yml to fetch it.")
    override, command = launch(found["Config"].get("Entrypoint") or [], argv)
    fixed = ["--rm", "--init", "--pull", "never", "--no-healthcheck", "--log-driver", "none"]
    return ["docker", "run", *fixed, *options, *override, name, *command]


def serve_command(release: Release, env: dict[str, str], scratch: Path, more: list[str]) -> list[str]:
    cache = cache_folder(release["data_dir"], release["image"]["digest"])
    cache.mkdir(parents=True, exist_ok=True)
    options = [
        *("--name", f"sparkfleet-{release['slug']}", "--label", f"{LABEL}={release['id']}"),
        *("--cidfile", str(scratch / "container"), "--network", "host"),
        *("--oom-score-adj", "1000", "--security-opt", "no-new-privileges"),
        *release["docker_options"],
        *more,
        *_settings(release, env, scratch, with_weights=True),
        *(word for weights in all_weights(release) for word in _weights_mounts(release, weights)),
        *mount(cache, "/root/.cache", writable=True),
    ]
    if key_file := release.get("traits", {}).get("key_file"):
        key, key_name = env[release["key_variable"]], release["traits"].get("key_name")
        system.write(scratch / "key", f"{key_name}: {json.dumps(key)}\n" if key_name else f"{key}\n")
        options += mount(scratch / "key", key_file)
    return _run(release, options, release["argv"])


def idle_command(release: Release, name: str, env: dict[str, str], scratch: Path) -> list[str]:
    """Return the command for a container that waits as root, with the release's devices and weights."""
    options = [
        *("--detach", "--interactive", "--name", name, "--user", "0", "--security-opt", "no-new-privileges"),
        *("--pull", "never", "--no-healthcheck", "--entrypoint", "/bin/sh"),
        *_settings(release, env, scratch, with_weights=True),
        *(word for weights in all_weights(release) for word in _weights_mounts(release, weights)),
    ]
    return ["docker", "run", *options, tag(release["image"]["digest"]), "-s"]


def trial_command(release: Release, argv: list[str], scratch: Path) -> list[str]:
    """Return the command for a short run of the release's image, with its devices but no network and no weights."""
    options = [
        "--name",
        "sparkfleet.trial",
        "--network",
        "none",
        *_settings(release, release["env"], scratch, with_weights=False),
    ]
    return _run(release, options, argv)
