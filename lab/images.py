"""Images for the outer engine: the lab's hosts and its services."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

import docker

from . import engine
from .common import CACHE, NAME, SOURCE, LabError, require, run, say
from .systems import OLDER, System

MIRROR = "http://deb.debian.org/debian"
# Stages that only one system needs, and what each starts from. They have their own files, because Docker's classic
# builder builds every stage above the one that it is asked for.
BUILT_ON = {"services": "bare", "llamacpp": "python"}


def _exists(client: docker.DockerClient, name: str) -> bool:
    return bool(client.images.list(name))


def pull(client: docker.DockerClient, name: str) -> Any:
    """Pull a public image, or return None.

    The lab's own engine does not try: machines that need one seldom reach a registry.
    """
    if engine.is_own():
        return None
    say(f"pulling {name} (once)")
    try:
        return client.images.pull(name)
    except docker.errors.APIError as error:
        say(f"cannot pull {name}, so the lab builds its own: {error.explanation}")
        return None


def base(client: docker.DockerClient, system: System) -> str:
    """Return the image of a system's Debian release, which is pulled or bootstrapped on first use."""
    name, public_name = f"{NAME}/debian:{system.codename}", f"debian:{system.codename}-slim"
    if _exists(client, name):
        return name
    if public := pull(client, public_name):
        public.tag(name)
        return name
    if os.geteuid() != 0:
        raise LabError(f"Docker cannot pull {public_name}. Give it a mirror, or run this as root to build one")
    require({"debootstrap": "debootstrap"})
    say(f"bootstrapping Debian {system.codename} (once, about a minute)")
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        root = Path(work) / "root"
        # An older debootstrap has no script under a newer release's name. All of them are links to sid's.
        run("debootstrap", "--variant=minbase", system.codename, root, MIRROR, "sid")
        run("tar", "-C", root, "--exclude=./var/cache/apt/archives/*.deb", "-cf", f"{work}/root.tar", ".")
        client.api.import_image_from_file(f"{work}/root.tar", *name.split(":"))
    return name


def _dockerfile(stage: str) -> str:
    return f"{stage}.Dockerfile" if stage in BUILT_ON else "Dockerfile"


def version(stage: str, system: System) -> str:
    """Return a hash of all that a stage is built from."""
    texts = [(SOURCE / "image" / name).read_text() for name in ("Dockerfile", _dockerfile(stage))]
    return hashlib.sha256(" ".join([*texts, *system.extras]).encode()).hexdigest()[:12]


def build(client: docker.DockerClient, stage: str, system: System = OLDER) -> str:
    """Build one stage of the Dockerfiles in image/ for a system, unless it has been built before. Returns its name."""
    name = f"{NAME}/{stage}:{system.codename}-{version(stage, system)}"
    if _exists(client, name):
        return name
    parent = build(client, BUILT_ON[stage], system) if stage in BUILT_ON else base(client, system)
    say(f"building the {system.name} {stage} image (once)")
    try:
        client.images.build(
            path=str(SOURCE / "image"),
            dockerfile=_dockerfile(stage),
            target=stage,
            tag=name,
            buildargs={"BASE": parent, "EXTRAS": " ".join(system.extras)},
            network_mode="host",
            rm=True,
        )
    except docker.errors.BuildError as error:
        log = "".join(line.get("stream", "") for line in error.build_log)
        raise LabError(f"the {system.name} {stage} image did not build:\n{log[-3000:]}") from error
    return name


def export(client: docker.DockerClient, image: str, target: Path) -> None:
    container = client.containers.create(image, ["true"], network_mode="none")
    try:
        with target.open("wb") as stream:
            stream.writelines(container.export())
    finally:
        container.remove(v=True)
