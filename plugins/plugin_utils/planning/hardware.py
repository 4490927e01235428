"""The kinds of hardware, from data/hardware.yml."""

from ...module_utils.contract.legacy import Doc
from .. import kit

# Assumed when a recipe has to be shown for a host that nobody has looked at.
ASSUMED = "dgx-spark"


def names() -> list[str]:
    return list(kit.data("hardware"))


def record(name: str) -> Doc:
    return {"unified": False, "architecture": None, "pci": [], "gib": 0, "bandwidth": 0, **kit.data("hardware")[name]}


def detect(pci_ids: list[str]) -> list[str]:
    """The kinds of GPU in a host, in the order of the data file."""
    known = {pci_id: name for name in names() for pci_id in record(name)["pci"]}
    found = {known.get(pci_id, "nvidia") for pci_id in pci_ids}
    return [name for name in names() if name in found] or ["cpu"]
