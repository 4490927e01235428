"""The kinds of hardware, from data/hardware.yml."""

from typing import TypedDict

from .. import kit

# Assumed when a recipe has to be shown for a host that nobody has looked at.
ASSUMED = "dgx-spark"


class Hardware(TypedDict):
    """One kind of hardware. A figure that is not known is 0."""

    # Whether the GPU's memory is the system's.
    unified: bool
    architecture: str | None
    pci: list[str]
    gib: float
    bandwidth: float


def names() -> list[str]:
    return list(kit.data("hardware"))


def record(name: str) -> Hardware:
    stated = kit.data("hardware")[name]
    return Hardware(
        unified=stated.get("unified", False),
        architecture=stated.get("architecture"),
        pci=stated.get("pci", []),
        gib=stated.get("gib", 0),
        bandwidth=stated.get("bandwidth", 0),
    )


def detect(pci_ids: list[str]) -> list[str]:
    """List the kinds of GPU in a host, in the order of the data file."""
    known = {pci_id: name for name in names() for pci_id in record(name)["pci"]}
    found = {known.get(pci_id, "nvidia") for pci_id in pci_ids}
    return [name for name in names() if name in found] or ["cpu"]
