"""Builds signed apt repositories with the vendors' layout, package names and conflicts, in the vendors image.

Docker's packages hold Debian's real Docker. HAProxy and Git are Debian's own. NVIDIA's hold the programs in gpu/.
It runs once for each system, and the first run also builds what the systems share.
"""

import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path("/srv/apt")
GPU = Path(__file__).parent / "gpu"
ARCHITECTURE = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
UNITS = "usr/lib/systemd/system"
CODENAME = platform.freedesktop_os_release()["VERSION_CODENAME"]


def shell(script: str, folder: Path) -> None:
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def unit(command: str, after: str = "") -> str:
    service = f"[Service]\nType=oneshot\nExecStart={command}\n"
    return f"[Unit]\nAfter={after}\n{service}[Install]\nWantedBy=multi-user.target\n"


def installed_version(name: str) -> str:
    """Return the maker's version of an installed package, without Debian's additions."""
    version = subprocess.check_output(["dpkg-query", "--show", "--showformat=${Version}", name], text=True)
    return re.split("[+~-]", version)[0]


def package(
    folder: Path, name: str, version: str, files: dict[str, str] | None = None, repack: str = "", **fields: str
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    control = {"Package": name, "Version": version, "Architecture": ARCHITECTURE, "Maintainer": "sparkfleet lab"}
    control |= {"Description": "stand-in", **fields}
    with tempfile.TemporaryDirectory() as work:
        tree = Path(work)
        tree.chmod(0o755)
        contents = {"DEBIAN/control": "".join(f"{key}: {value}\n" for key, value in control.items()), **(files or {})}
        for path, text in contents.items():
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_text(text)
            (tree / path).chmod(0o755 if text.startswith("#!") else 0o644)
        listed = subprocess.check_output(["dpkg", "-L", *repack.split()], text=True).splitlines() if repack else []
        for source in map(Path, listed):
            if source.is_file() and "share/doc" not in str(source) and "share/man" not in str(source):
                (tree / source.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, tree / source.relative_to("/"), follow_symlinks=False)
        shell(f"dpkg-deb --root-owner-group -Znone --build {tree} {name}_{version.split(':')[-1]}.deb", folder)


def sign(top: Path, release: str = ".", index: str = ".", options: str = "", pool: str = ".") -> None:
    (top / index).mkdir(parents=True, exist_ok=True)
    shell(f"apt-ftparchive packages {pool} > {index}/Packages", top)
    shell(
        f"apt-ftparchive {options} release . > /tmp/Release; gpg --clearsign -o InRelease /tmp/Release", top / release
    )


def debian() -> None:
    top = ROOT / CODENAME
    shutil.rmtree(top, ignore_errors=True)
    for name in ("linux-image-amd64", "linux-headers-amd64"):
        package(top, name, "6.12.57-1")
    shell("cp /opt/debian/*.deb . && for name in *%*; do [ ! -e $name ] || mv $name $(echo $name | tr -d %); done", top)
    sign(top)


def cuda() -> None:
    top = ROOT / "cuda/debian13/x86_64"
    for version in ("595.91.07", "610.57.04"):
        branch, full = version.split(".")[0], f"{version}-1"
        pin = f"Package: nvidia-*\nPin: version {branch}*\nPin-Priority: 1000\n"
        package(top, f"nvidia-driver-pinning-{branch}", f"{branch}-1", {"etc/apt/preferences.d/nvidia-driver-pin": pin})
        module = {"usr/lib/lab-nvidia/module": version}
        package(top, "nvidia-kernel-open-dkms", full, module, Conflicts="nvidia-kernel-dkms")
        package(top, "nvidia-driver-cuda", full, {"usr/bin/nvidia-smi": (GPU / "nvidia-smi").read_text()})
        daemon = {
            "usr/bin/nvidia-persistenced": '#!/bin/sh\necho "$*" > /run/lab/persistenced\n',
            f"{UNITS}/nvidia-persistenced.service": unit("/usr/bin/nvidia-persistenced"),
        }
        package(top, "nvidia-persistenced", full, daemon)
    sign(top)
    shell("gpg --export --armor > 8793F200.pub", top)


def toolkit() -> None:
    top = ROOT / "toolkit/stable/deb" / ARCHITECTURE
    for version in ("1.17.8-1", "1.20.0-1"):
        files = {"usr/bin/nvidia-ctk": (GPU / "nvidia-ctk").read_text()}
        if version > "1.18":
            # The ordering is that of 1.19.0. It forms a cycle with any unit that starts at boot and after this one.
            files[f"{UNITS}/nvidia-cdi-refresh.service"] = unit(
                "nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml", after="multi-user.target"
            )
            files["DEBIAN/postinst"] = "#!/bin/sh\nsystemctl enable nvidia-cdi-refresh.service\n"
        package(top, "nvidia-container-toolkit-base", version, files)
        package(top, "libnvidia-container1", version)
        package(top, "libnvidia-container-tools", version, Depends=f"libnvidia-container1 (= {version})")
        needs = f"nvidia-container-toolkit-base (= {version}), libnvidia-container-tools (= {version})"
        package(top, "nvidia-container-toolkit", version, Depends=needs)
    sign(top)
    shell("gpg --export --armor > toolkit/gpgkey", ROOT)


def docker() -> None:
    top, version = ROOT / "docker/debian", f"5:{installed_version('docker.io')}-1~debian~{CODENAME}"
    pool = top / "pool" / CODENAME
    start = "#!/bin/sh\ngroupadd -f -r docker\nsystemctl daemon-reload\nsystemctl enable --now docker.service\n"
    containerd = f"{installed_version('containerd')}-1"
    package(pool, "containerd.io", containerd, repack="containerd runc", Conflicts="containerd, runc")
    package(pool, "docker-ce-cli", version, repack="docker-cli", Conflicts="docker-cli")
    init = "tini" if CODENAME == "trixie" else "tini-static"
    needs = {"Depends": "containerd.io, docker-ce-cli, iptables", "Conflicts": "docker.io", "Replaces": init}
    package(pool, "docker-ce", version, {"DEBIAN/postinst": start}, repack=f"docker.io {init}", **needs)
    for name in ("docker-buildx-plugin", "docker-compose-plugin"):
        package(pool, name, "1.0-1")
    fields = {"Suite": CODENAME, "Components": "stable", "Architectures": ARCHITECTURE}
    options = " ".join(f"-o APT::FTPArchive::Release::{name}={value}" for name, value in fields.items())
    sign(top, f"dists/{CODENAME}", f"dists/{CODENAME}/stable/binary-{ARCHITECTURE}", options, f"pool/{CODENAME}")
    shell("gpg --export --armor > gpg", top)


def tokios() -> None:
    shutil.copytree(GPU.with_name("tokios"), ROOT / "tokios", ignore=shutil.ignore_patterns("__pycache__"))


def shared() -> None:
    shell("rm -rf ./*", ROOT)
    shell("gpg --batch --passphrase '' --quick-generate-key 'sparkfleet lab' ed25519 sign never", ROOT)
    shell("gpg --export --armor > key.asc && gpg --export-secret-keys > signing-key", ROOT)
    cuda()
    toolkit()
    tokios()


if __name__ == "__main__":
    if any(ROOT.glob("*.complete")):
        shell("gpg --batch --import signing-key", ROOT)
    else:
        shared()
    debian()
    docker()
    (ROOT / f"{CODENAME}.complete").touch()
