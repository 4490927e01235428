"""Lets a scenario's tests run in any order, at the cost of a run only after a test that changed the hosts."""

from collections.abc import Iterator

from . import fleet
from .common import STATE
from .user import Lab

# Goes with the lab.
_CHANGED = STATE / "hosts-changed"


def mark_changed() -> None:
    """Note that the hosts no longer are as the scenario's own inventory leaves them."""
    _CHANGED.touch()


def watch(lab: Lab) -> Iterator[None]:
    """Mark the hosts as changed after a test that edited the inventory. This is the body of a fixture."""
    yield
    if fleet.INVENTORY.read_text() != lab.original:
        mark_changed()


def restore(lab: Lab) -> None:
    """Run site.yml with the scenario's own inventory, if the hosts were changed."""
    if _CHANGED.exists():
        lab.site()
        _CHANGED.unlink()
