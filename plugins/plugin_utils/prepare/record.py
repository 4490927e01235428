"""All that the rest of sparkfleet knows of a preparing role."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...module_utils.contract.facts import Facts
from .common import Situation
from .steps import Steps


@dataclass(frozen=True, kw_only=True)
class Role:
    # Also its tag, its folder in roles/ and its module here.
    name: str
    # Roles run from the lowest to the highest.
    order: int
    # For its README, with the page of docs/ that says more.
    summary: str
    page: str = "hosts"
    # Returns its steps on a host, or None if there is nothing to do. Problems go to the host's findings.
    decide: Callable[[Situation], Steps | None]
    # What it means that it has steps, for `status` and `doctor`.
    means: str
    # What it puts on a host. Each inspection hashes the files and reads the units' states.
    files: Sequence[str] = ()
    units: Sequence[str] = ()
    # Returns what uninstalling does, if that is not to stop those units and remove those files.
    removal: Callable[[Facts], Steps] | None = None
    # The roles that run before it when it is used alone, or chosen by its tag.
    needs: Sequence[str] = ()
    # Whether `doctor` examines it.
    examined: bool = False
    # Whether it is also for hosts that run no engine, such as a gateway.
    without_engines: bool = False
