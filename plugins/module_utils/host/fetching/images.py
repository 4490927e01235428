"""Pulls engine images by digest, and tries a release in its image before anything is stopped."""

from __future__ import annotations

import os
import re
import tarfile
import tempfile
from pathlib import Path

from ... import atomic, disk
from ...contract import paths
from ...contract.errors import HostError
from ...contract.fetching import CANNOT_CHECK, FetchRequest, GpuProbe, ImageSource, RehearseRequest
from ...contract.jobs import JobResult
from ...contract.release import Image, Release, lineage
from ...contract.words import Say
from ...download import blobs
from ...download.image import DELETED, login_for, parts, stored_manifest
from ...download.sources import Reporter, Source, nearest_peer
from ..base import containers, image_store, system
from . import cache, pulling

# Layers unpack to about twice their size, and Docker holds the packed ones meanwhile.
UNPACKED = 3
# Checking and unpacking a large layer is silent for so many times longer than a download may be.
UNPACKING_PATIENCE = 5
TRIAL_SECONDS = 600
# Exit statuses of a trial that are not the engine's own.
_TIMED_OUT, _DOCKER_FAILED, _NO_SUCH_PROGRAM = 124, 125, (126, 127)


def receipt(digest: str) -> Path:
    """Name the file that marks an image as pulled by sparkfleet, which may so remove it. It holds the reference."""
    return paths.STATE / "images" / digest.removeprefix("sha256:")


def _pull(repository: str, image: Image, login: dict[str, str], request: FetchRequest, say: Say) -> None:
    pulling.pull(repository, image, login, request["stall_seconds"] * UNPACKING_PATIENCE, say)
    reference = f"{repository}@{image['digest']}"
    system.write(receipt(image["digest"]), reference)
    system.run("docker", "tag", reference, containers.tag(image["digest"]))


def _nearby(image: Image, request: FetchRequest) -> tuple[dict[str, Path | Source], list[str]]:
    """Find the places short of a registry that may have an image, by name. Also say why others do not."""
    name, bundle = image["digest"].removeprefix("sha256:"), request.get("bundle")
    origins: dict[str, Path | Source] = {}
    problems = []
    if Path(request["data_dir"], "blobs", name).exists():
        origins["the cache on this host"] = Path(request["data_dir"], "blobs")
    if bundle and Path(bundle, "blobs", name).exists():
        origins[f"the bundle {bundle}"] = Path(bundle, "blobs")
    elif bundle and not origins:
        problems.append(blobs.bundle_problem(bundle, name))
    if not origins:
        peers, unanswered = nearest_peer(request.get("peers", []))
        origins.update({peer.name: peer for peer in peers})
        problems += unanswered
    return origins, problems


def _pull_from_registry(source: ImageSource, image: Image, request: FetchRequest, say: Say) -> None:
    if source["ca"]:
        system.write(Path("/etc/docker/certs.d", source["registry"], "sparkfleet.crt"), source["ca"], 0o644)
    login = pulling.credentials(source["registry"], login_for(source, request))
    _pull(source["repository"], image, login, request, say)


def _pull_from_anywhere(image: Image, request: FetchRequest, reporter: Reporter) -> None:
    origins, problems = _nearby(image, request)
    what, advice = f"the image {image['name']}", ""
    for name, origin in origins.items():
        try:
            with cache.as_registry(origin, image["digest"]) as repository:
                _pull(repository, image, {}, request, reporter.say)
            return reporter.fell_back(what, name, problems)
        except HostError as error:
            problems.append(f"{name} failed: {error}")
    for source in request["sources"][image["digest"]]:
        try:
            _pull_from_registry(source, image, request, reporter.say)
            return reporter.fell_back(what, source["registry"], problems)
        except pulling.PullFailed as error:
            problems.append(f"{source['registry']} failed: {error}")
            if error.status == 404:
                advice = DELETED
    raise HostError(f"could not pull {image['name']}: {'; '.join(problems)}.{advice}")


def _holder(image: Image, request: FetchRequest) -> Source:
    found, problems = nearest_peer(request.get("holders", {}).get(image["digest"], []), "the host that has it")
    if not found:
        why = "; ".join(problems) or "no host of this run has it. Run site.yml with no tags and no --limit"
        raise HostError(f"could not fetch {image['name']}, which is in no registry: {why}.")
    return found[0]


def _pull_made(image: Image, request: FetchRequest, reporter: Reporter) -> None:
    """Pull an image that the fleet made. A patched one's own layer is small, and is kept to be shared in turn."""
    folder, digest = Path(request["data_dir"], "blobs"), image["digest"]
    origin = folder if stored_manifest(folder, digest) else _holder(image, request)
    if "base" in image and isinstance(origin, Source):
        config, *_, layer = parts(manifest := cache.manifest_at(origin, digest))
        blobs.Fetch(folder, image["name"], [origin], request["stall_seconds"], reporter).run([config, layer])
        atomic.replace(folder / digest.removeprefix("sha256:"), manifest, 0o644)
        origin = folder
    with cache.as_registry(origin, digest) as repository:
        _pull(repository, image, {}, request, reporter.say)


def _fetch(image: Image, request: FetchRequest, reporter: Reporter) -> None:
    if not (info := containers.ask("/info")):
        raise HostError("Docker does not answer. Run site.yml with no tags, or the role sparkfleet.kit.docker.")
    for source in request["sources"].get(image["digest"], []):
        if containers.image(reference := f"{source['repository']}@{image['digest']}"):
            system.run("docker", "tag", reference, containers.tag(image["digest"]))
            return
    new_bytes = image["size"] - (image["base"]["size"] if "base" in image else 0)
    disk.require_space(image_store.folder(info), new_bytes * UNPACKED, f"The image {image['name']}")
    if "made_of" in image:
        _pull_made(image, request, reporter)
    else:
        _pull_from_anywhere(image, request, reporter)


def bring(image: Image, request: FetchRequest, reporter: Reporter) -> bool:
    """Give Docker an image, after its base, and say whether it lacked that."""
    if containers.image(containers.tag(image["digest"])):
        return False
    for each in lineage(image):
        if not containers.image(containers.tag(each["digest"])):
            _fetch(each, request, reporter)
    return True


def pull(request: FetchRequest, say: Say) -> JobResult:
    """Give Docker every release's image: from this host, the bundle, the fleet's cache, or else a registry."""
    changed, reporter = False, Reporter(say)
    for release in request["releases"]:
        changed |= bring(release["image"], request, reporter)
    return JobResult(changed=changed, warnings=reporter.warnings)


def _try(release: Release, argv: list[str]) -> tuple[int, str]:
    """Run a command in the release's image, and return its exit status and output."""
    with tempfile.TemporaryDirectory(dir=paths.RUN) as scratch:
        try:
            return system.attempt(*containers.trial_command(release, argv, Path(scratch)), timeout=TRIAL_SECONDS)
        finally:
            # One that this leaves behind fails the next trial, with Docker's reason.
            if containers.ask("/containers/sparkfleet.trial/json"):
                system.attempt("docker", "rm", "--force", "sparkfleet.trial")


def _last_line(status: int, output: str) -> str:
    return output.rpartition("\n")[2].strip()[:300] or f"it exited with status {status}, and said nothing"


def _failure(release: Release, error: str, status: int, output: str) -> JobResult:
    """Word a failed trial. It counts against the release only if the image had its say."""
    if status == _TIMED_OUT:
        return JobResult(model=release["name"], error=f"a trial of the new image did not end in {TRIAL_SECONDS} s")
    if status == _DOCKER_FAILED:
        error = f"Docker could not start the new image: {' '.join(output.split())[-400:]}"
    return JobResult(model=release["name"], error=error, log=output[-20000:], refused=status != _DOCKER_FAILED)


def _try_gpu(release: Release, probe: GpuProbe | None, warnings: list[str]) -> JobResult | None:
    """Check that the container has the GPU, and that the engine can use it. Returns the failure, if any."""
    status, output = _try(release, ["nvidia-smi", "-L"])
    if status:
        error = f"its container does not see the GPU: {_last_line(status, output)}"
        return JobResult(model=release["name"], error=error, log=output)
    if not probe:
        return None
    status, output = _try(release, probe["argv"])
    if status in _NO_SUCH_PROGRAM:
        why = _last_line(status, output)
        warnings.append(f"{release['name']}: it was NOT CHECKED whether the engine can use the GPU: {why}")
    elif not re.search(probe["expect"], output):
        said = " ".join(output.split())[-400:] or "nothing"
        error = (
            f"the engine in {release['image']['name']} finds no GPU, and would run on the CPU. Set image to a CUDA "
            f"build that suits this host's driver. `{' '.join(probe['argv'])}` said: {said}"
        )
        return _failure(release, error, status, output)
    return None


def _try_arguments(release: Release, command: list[str], warnings: list[str]) -> JobResult | None:
    """Run the dry parse. Returns the failure, if any."""
    if not command:
        warnings.append(f"{release['name']}: its command was NOT CHECKED, as sparkfleet does not know its program.")
        return None
    status, output = _try(release, command)
    if status == CANNOT_CHECK or status in _NO_SUCH_PROGRAM:
        warnings.append(
            f"{release['name']}: its arguments were NOT CHECKED in full, so a wrong one may show only once the old "
            f"server has stopped. The dry parse could not finish in this image: {_last_line(status, output)}"
        )
    elif status:
        return _failure(release, "the new image refused the arguments", status, output)
    return None


def rehearse(request: RehearseRequest, say: Say) -> JobResult:
    """Try each release in its image while the old one serves: its GPU, and then its arguments."""
    warnings: list[str] = []
    for release in request["releases"]:
        say(f"{release['name']}: the new image reads the arguments")
        failure = None
        if release["devices"]:
            failure = _try_gpu(release, request.get("gpu_probes", {}).get(release["id"]), warnings)
        failure = failure or _try_arguments(release, request["commands"][release["id"]], warnings)
        if failure:
            failure["warnings"] = warnings
            return failure
    return JobResult(changed=False, warnings=warnings)


def prove_gpu(_: object, say: Say) -> JobResult:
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
    removal_status, why = system.attempt("docker", "rmi", name)
    if status:
        raise HostError(f"a container does not see the GPU: {output or 'it has no /dev/nvidiactl'}")
    return JobResult(changed=False, warnings=[f"the image {name} stays: {why}"] if removal_status else [])
