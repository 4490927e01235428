"""The folder that the lab serves to its hosts as /srv/apt: apt repositories, and wheels for a controller."""

import hashlib
import platform
import sys
from importlib import metadata
from pathlib import Path

import docker
from packaging.requirements import Requirement

from . import images
from .common import CACHE, ROOT, SOURCE, STATE, run, say
from .systems import SYSTEMS, System


def folder() -> Path:
    """Return the folder, which is a new one whenever something that it is built from changes."""
    patterns = ("standins/vendors.py", "standins/gpu/*", "standins/tokios/*.*")
    sources = [path.read_bytes() for pattern in patterns for path in sorted(SOURCE.glob(pattern))]
    builders = [images.version("vendors", system).encode() for system in SYSTEMS.values()]
    return CACHE / "apt" / hashlib.sha256(b"".join(sources + builders)).hexdigest()[:12]


def build_repositories(client: docker.DockerClient, system: System) -> None:
    """Add a system's packages to the folder, unless they are there."""
    target = folder()
    if (target / f"{system.codename}.complete").exists():
        return
    image = images.build(client, "vendors", system)
    say(f"building the {system.name} system's apt repositories (once)")
    target.mkdir(parents=True, exist_ok=True)
    volumes = [f"{SOURCE}/standins:/opt/lab:ro", f"{target}:/srv/apt"]
    client.containers.run(image, ["python3", "/opt/lab/vendors.py"], volumes=volumes, network_mode="none", remove=True)


def fetch_wheels(system: System) -> None:
    """Download sparkfleet's libraries for a system's Python, at the locked versions, to /srv/apt/wheels."""
    wheels = folder() / "wheels"
    python = {"python_version": system.python, "python_full_version": f"{system.python}.0"}
    locked = map(Requirement, (ROOT / "requirements.txt").read_text().splitlines())
    pins = [f"{each.name}{each.specifier}\n" for each in locked if not each.marker or each.marker.evaluate(python)]
    (constraints := STATE / "constraints.txt").write_text("".join(pins))
    platforms = [f"--platform=manylinux_2_{minor}_{platform.machine()}" for minor in (17, 28, 34)]
    options = [
        f"--python-version={system.python}",
        "--only-binary=:all:",
        *platforms,
        f"--platform=manylinux2014_{platform.machine()}",
    ]
    needs = [each for each in metadata.requires("sparkfleet") or [] if "extra ==" not in each]
    pip, shared = (sys.executable, "-m", "pip"), ("--constraint", str(constraints), "--find-links", str(wheels))
    run(*pip, "download", *options, *shared, "--dest", wheels, *needs)
