"""Pulls engine images by digest, and tries a release in its image before anything is stopped."""

from __future__ import annotations

import base64
import json
import os
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.units import size
from ...contract.words import Say
from ..base import containers, system
from . import blobs, cache

# Layers unpack to about twice their size, and Docker holds the packed ones meanwhile.
UNPACKED = 3
# The exit status of an argument check that cannot run in this image.
CANNOT_CHECK = 77


def receipt(digest: str) -> Path:
    """Marks an image as fetched by sparkfleet, and so as one that it may remove."""
    return paths.STATE / "images" / digest.removeprefix("sha256:")


def _follow(command: list[str], root: str, stall_seconds: float, name: str, say: Say) -> str:
    """Run a pull, and return its error. Docker prints no bytes here, so the disk tells whether it moves."""
    with tempfile.TemporaryDirectory(dir=paths.RUN) as folder, open(f"{folder}/log", "w") as log:
        pull = subprocess.Popen(command, stdout=log, stderr=log)
        at_start, seen, moved_at = system.free_bytes(root), None, time.monotonic()
        while True:
            try:
                return (system.read(log.name).splitlines() or ["failed"])[-1] if pull.wait(1) else ""
            except subprocess.TimeoutExpired:
                text, written = system.read(log.name), max(at_start - system.free_bytes(root), 0) >> 20 << 20
            if (text, written) != seen:
                seen, moved_at = (text, written), time.monotonic()
            elif time.monotonic() - moved_at > stall_seconds:
                pull.kill()
                pull.wait()
                return f"no progress for {stall_seconds:g} s"
            layers = f"{text.count('Pull complete')} of {text.count('Pulling fs layer')} new layers"
            say(f"{name}: {layers}, {size(written)} written")


def _pull_from(source: Doc, image: Doc, request: Doc, root: str, say: Say) -> str:
    with tempfile.TemporaryDirectory(dir=paths.RUN) as config:
        options = []
        if login := request["secrets"].get("logins", {}).get(source["registry"]):
            server = "https://index.docker.io/v1/" if source["registry"] == "docker.io" else source["registry"]
            auths = {server: {"auth": base64.b64encode(login.encode()).decode()}}
            system.write(Path(config, "config.json"), json.dumps({"auths": auths}))
            options = ["--config", config]
        if source["ca"]:
            system.write(Path("/etc/docker/certs.d", source["registry"], "sparkfleet.crt"), source["ca"], 0o644)
        command = ["docker", *options, "pull", f"{source['repository']}@{image['digest']}"]
        # Checking and unpacking a large layer is silent for longer than a download may be.
        return _follow(command, root, request["stall_seconds"] * 5, image["name"], say)


def _pull_nearby(origin: Path | blobs.Source, image: Doc, request: Doc, root: str, say: Say) -> str:
    try:
        with cache.as_registry(origin, image["digest"]) as repository:
            reference = f"{repository}@{image['digest']}"
            failure = _follow(["docker", "pull", reference], root, request["stall_seconds"] * 5, image["name"], say)
    except HostError as error:
        return str(error)
    if failure:
        return f"{origin if isinstance(origin, Path) else origin.name}: {failure}"
    _keep(reference, image["digest"])
    return ""


def _keep(reference: str, digest: str) -> None:
    system.write(receipt(digest), reference)
    system.run("docker", "tag", reference, containers.tag(digest))


def _fetch(image: Doc, request: Doc, say: Say) -> None:
    if not (info := containers.ask("/info")):
        raise HostError("Docker does not answer. Run site.yml with no tags, or the role sparkfleet.kit.docker.")
    sources, digest, errors = request["sources"][image["digest"]], image["digest"], []
    references = [f"{source['repository']}@{digest}" for source in sources]
    for reference in references:
        if containers.image(reference):
            system.run("docker", "tag", reference, containers.tag(digest))
            return
    system.require_space(info["DockerRootDir"], image["size"] * UNPACKED, f"The image {image['name']}")
    folders = [Path(place, "blobs") for place in (request["data_dir"], request.get("bundle")) if place]
    near: list[Path | blobs.Source] = [each for each in folders if (each / digest.removeprefix("sha256:")).exists()]
    for origin in near or blobs.nearest_peer(request.get("peers", [])):
        if not (error := _pull_nearby(origin, image, request, info["DockerRootDir"], say)):
            return
        errors.append(error)
    for source, reference in zip(sources, references, strict=True):
        if error := _pull_from(source, image, request, info["DockerRootDir"], say):
            errors.append(f"{source['registry']}: {error}")
            continue
        return _keep(reference, digest)
    gone = any("not found" in error or "manifest unknown" in error for error in errors)
    advice = " Registries delete old nightlies: `sparkfleet upgrade` pins the current one." if gone else ""
    raise HostError(f"could not pull {image['name']}. {'; '.join(errors)}.{advice}")


def pull(request: Doc, say: Say) -> Doc:
    changed = False
    for image in (release["image"] for release in request["releases"]):
        if not containers.image(containers.tag(image["digest"])):
            _fetch(image, request, say)
            changed = True
    return {"changed": changed}


def _try(release: Doc, argv: list[str]) -> tuple[int, str]:
    with tempfile.TemporaryDirectory(dir=paths.RUN) as scratch:
        try:
            return system.attempt(*containers.trial_command(release, argv, Path(scratch)), timeout=600)
        finally:
            if containers.ask("/containers/sparkfleet.trial/json"):
                system.attempt("docker", "rm", "--force", "sparkfleet.trial")


def rehearse(request: Doc, say: Say) -> Doc:
    warnings = []
    for release in request["releases"]:
        name = release["name"]
        say(f"{name}: the new image reads the arguments")
        if release["devices"]:
            status, output = _try(release, ["nvidia-smi", "-L"])
            if status:
                return {"model": name, "error": "its container does not see the GPU", "log": output}
        status, output = _try(release, request["commands"][release["id"]])
        if status in (CANNOT_CHECK, 126, 127):
            warnings.append(f"{name}: this image cannot check arguments ahead of the start")
        elif status:
            return {
                "model": name,
                "error": "the new image refused the arguments",
                "log": output[-20000:],
                "refused": status not in (124, 125),
            }
    return {"changed": False, "notes": warnings}


def prove_gpu(_: Doc, say: Say) -> Doc:
    """Start a container with the GPU, from an image made of the host's own shell so that nothing is pulled."""
    say("starting a container with the GPU")
    name = "sparkfleet.local/gpu-probe"
    libraries = [word for word in system.run("ldd", "/bin/sh").split() if word.startswith("/")]
    with tempfile.NamedTemporaryFile(dir=paths.RUN, suffix=".tar") as file:
        with tarfile.open(file.name, "w") as archive:
            for path in ("/bin/sh", *libraries):
                archive.add(os.path.realpath(path), path)
        system.run("docker", "import", file.name, name)
    options = ["--rm", "--network", "none", "--device", "nvidia.com/gpu=all"]
    status, output = system.attempt("docker", "run", *options, name, "/bin/sh", "-c", "test -c /dev/nvidiactl")
    system.attempt("docker", "rmi", name)
    if status:
        raise HostError(f"a container does not see the GPU: {output or 'it has no /dev/nvidiactl'}")
    return {"changed": False}
