"""Gives a lab host its simulated hardware, at each boot and before systemd starts. LAB_MACHINE names the kind."""

import os
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
DRIVER = ["nvidia-driver-cuda", "nvidia-kernel-open-dkms"]
TOOLKIT = [
    "nvidia-container-toolkit-base",
    "nvidia-container-toolkit",
    "libnvidia-container1",
    "libnvidia-container-tools",
]
# PCI id, processor, nvidia-smi's name and memory, and what is installed at first.
RTX = ("0x2b85", "x86_64", "NVIDIA GeForce RTX 5090", "32607, 32100")
MACHINES = {
    "bare-5090": (*RTX, []),
    "driver-5090": (*RTX, DRIVER),
    "rtx-5090": (*RTX, DRIVER + TOOLKIT),
    "dgx-spark": ("0x2e12", "aarch64", "NVIDIA GB10", "[N/A], [N/A]", DRIVER + TOOLKIT),
}
KERNEL = "6.12.57+deb13-amd64"
UUID = "GPU-0a1b2c3d-0000-4000-8000-000000000000"


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text + "\n")


def first_boot(kind: str, packages: list[str]) -> None:
    for program in ("uname", "modinfo", "update-initramfs"):
        shutil.copy(HERE / "gpu" / program, "/usr/local/bin")
    debs = [path for name in ["linux-image-amd64", *packages] for path in Path("/srv/apt").rglob(f"{name}_*.deb")]
    current = [path for path in debs if not path.name.partition("_")[2].startswith(("610.", "1.17."))]
    subprocess.run(["dpkg", "--install", *current], check=True, env={**os.environ, "PATH": "/usr/sbin:/usr/bin"})
    if packages:
        write("/boot/initrd.lab", "blacklist nouveau")
    if kind == "dgx-spark":
        write("/etc/dgx-release", 'DGX_NAME="DGX Spark"\nDGX_OTA_VERSION="7.5.0"\nDGX_OTA_VERSION="7.6.0"')


def card_line(card: str, driver: str, memory: str) -> str:
    """Return what nvidia-smi says of the card."""
    return f"0, {UUID}, {card}, {driver}, {memory}, 41, 2400, 3000"


def chosen_kernel() -> str:
    """Return the kernel that GRUB's files choose, and use up a choice for one boot."""
    menu, environment = Path("/boot/grub/grub.cfg"), "/boot/grub/grubenv"
    if not menu.exists():
        return KERNEL
    saved = subprocess.check_output(["grub-editenv", environment, "list"], text=True)
    subprocess.run(["grub-editenv", environment, "unset", "next_entry"], check=True)
    once, usual = re.findall(r"next_entry=(.+)", saved), re.findall(r'set default="(.*)"', menu.read_text())
    named = re.findall(r">gnulinux-(.+)-advanced-", once[0] if once else usual[-1])
    return str([*named, *re.findall(r"/vmlinuz-(\S+)", menu.read_text())][0])


def load_modules(card: str, memory: str, kernel: str) -> None:
    """Load a driver as a kernel would: nouveau takes the card unless the initramfs blocks it."""
    initrd, version = Path("/boot/initrd.lab"), Path("/usr/lib/lab-nvidia/module")
    if not (initrd.exists() and "blacklist nouveau" in initrd.read_text()):
        write("/run/lab/module/nouveau/refcnt", "1")
    elif version.exists() and (kernel == KERNEL or (version.parent / kernel / "loads").exists()):
        write("/run/lab/module/nvidia/version", driver := version.read_text().strip())
        write("/run/lab/cards", card_line(card, driver, memory))
        write("/run/lab/apps", "")


def main() -> None:
    kind = os.environ["LAB_MACHINE"]
    for folder in ("pci", "module"):
        Path("/run/lab", folder).mkdir(parents=True)
    if kind != "cpu":
        pci_id, processor, card, memory, packages = MACHINES[kind]
        if not Path("/usr/local/bin/modinfo").exists():
            first_boot(kind, packages)
        kernel = chosen_kernel()
        write("/run/lab/uname", f"{kernel} {processor}")
        for slot, (device, device_class) in enumerate([("0x22ce", "0x060400"), (pci_id, "0x030000")]):
            for name, value in (("vendor", "0x10de"), ("device", device), ("class", device_class)):
                write(f"/run/lab/pci/0000:0{slot}:00.0/{name}", value)
        load_modules(card, memory, kernel)
    # Also without a GPU: the machine's own devices must not show through.
    subprocess.run(["mount", "--bind", "/run/lab/pci", "/sys/bus/pci/devices"], check=True)
    subprocess.run(["mount", "--bind", "/run/lab/module", "/sys/module"], check=True)


if __name__ == "__main__":
    main()
