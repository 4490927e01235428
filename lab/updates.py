"""Gives a lab host with a stand-in GPU a real GRUB menu, and system updates to install."""

from .standins.machine import KERNEL
from .user import Host

REPOSITORY = "/srv/updates"
MODULES = "usr/lib/lab-nvidia"


def install_grub(host: Host) -> None:
    host.sh("apt-get update && apt-get install --yes --no-install-recommends grub2-common")
    host.sh("cp /opt/lab/grub-probe /usr/sbin/ && printf '#!/bin/sh\\necho $1\\n' > /usr/bin/grub-mkrelpath")
    host.sh(f"mkdir -p /boot/grub /{MODULES}/{KERNEL} && echo kernel > /boot/vmlinuz-{KERNEL}")
    host.sh("grub-editenv /boot/grub/grubenv create && update-grub")


def offer(host: Host, version: str, files: list[str], script: str = "") -> None:
    """Put a newer linux-image-amd64 where the host's apt finds it. Its installation runs the script."""
    tree = "/root/update"
    host.sh(f"rm -rf {tree} {REPOSITORY} && mkdir -p {REPOSITORY}")
    control = f"Package: linux-image-amd64\nVersion: {version}\nArchitecture: all\nMaintainer: sparkfleet lab\n"
    host.write(f"{tree}/DEBIAN/control", control + "Description: stand-in\n")
    # Real kernels have a package each, so an earlier one's files stay.
    made = "".join(f"mkdir -p $(dirname /{path}) && echo stand-in > /{path}\n" for path in files)
    host.write(f"{tree}/DEBIAN/postinst", f"#!/bin/sh -e\n{made}update-grub\n{script}\n")
    host.sh(f"chmod 755 {tree}/DEBIAN/postinst && dpkg-deb --build {tree} {REPOSITORY}/update.deb")
    size, digest = (host.sh(f"{tool} {REPOSITORY}/update.deb").split()[0] for tool in ("wc -c", "sha256sum"))
    host.write(f"{REPOSITORY}/Packages", f"{control}Filename: ./update.deb\nSize: {size}\nSHA256: {digest}\n")
    host.write("/etc/apt/sources.list.d/updates.list", f"deb [trusted=yes] file:{REPOSITORY} ./\n")


def offer_kernel(host: Host, kernel: str, has_module: bool = True, loads: bool = True, script: str = "") -> None:
    """Offer a kernel. It can lack the NVIDIA module, or have one that does not load."""
    module = [f"{MODULES}/{kernel}/{'loads' if loads else 'fails'}"] if has_module else []
    offer(host, kernel.partition("+")[0], [f"boot/vmlinuz-{kernel}", *module], script)


def remove_kernel(host: Host, kernel: str) -> None:
    host.sh(f"rm -rf /boot/vmlinuz-{kernel} /{MODULES}/{kernel} /etc/apt/sources.list.d/updates.list && update-grub")
