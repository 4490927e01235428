"""The documents that pass between a run's tasks. None holds a secret."""

from typing import TypedDict

from ...module_utils.contract.release import Release
from ...module_utils.contract.state import HostState, Owner, ServerSurvey
from ...module_utils.contract.words import FreeForm
from ..prepare.steps import Steps
from .terms import Mode, Pause, Phase, Pin, Verb
from .trouble import Trouble


class HostRules(TypedDict):
    """The variables of one host that steer a rollout."""

    may_be_off: bool
    batch_size: str
    retry: bool
    lock_minutes: int
    canary_hours: float


class Fleet(TypedDict):
    """What a run was asked, and what the inventory says, before any host is contacted."""

    mode: Mode
    scope: str
    # The preparing roles that the run's tags select.
    roles: list[str]
    upgrade: list[Pin]
    # Whether a missing pin is an error.
    locked: bool
    # Of bench, tune or selftest.
    options: FreeForm
    owner: Owner
    folder: str
    # Those within --limit. The next two cover the whole inventory.
    hosts: list[str]
    wants: dict[str, list[str]]
    rules: dict[str, HostRules]


class Work(TypedDict):
    """What a run has to do on one host."""

    # By preparing role, and for an uninstall.
    steps: dict[str, Steps]
    removal: Steps
    # All that it is to serve, and by model what differs.
    releases: list[Release]
    changes: dict[str, Verb]
    # The ids of the releases that each staging job is for.
    jobs: dict[str, list[str]]
    switch: bool
    paused: Pause | None
    # Why it keeps its releases until a canary's time is over, if it does. `releases` are then those that it has.
    waiting: str


IDLE = Work(steps={}, removal={}, releases=[], changes={}, jobs={}, switch=False, paused=None, waiting="")


class Making(TypedDict):
    """An image that a host is to make, which a stand-in stands for in the release."""

    release: Release
    # Its name in that host's Docker; or else the folders of its patches.
    local_name: str
    patches: list[str]


class Order(TypedDict):
    """Which hosts enter which play."""

    # Each phase's batches.
    phases: dict[Phase, list[list[str]]]
    # Replicas outside --limit, which are locked too.
    outside: list[str]
    canaries: list[str]


class Sighting(TypedDict):
    """The latest look at a host's servers."""

    state: HostState
    servers: dict[str, ServerSurvey]
    # The turn for which it was asked, if it was for one.
    turn: str


class Loss(TypedDict):
    """Why the latest call to a host failed."""

    why: str
    trouble: Trouble


class Failure(TypedDict):
    message: str
    # Whether it is the release's own fault, so that another try would fail too.
    final: bool


class Upgrade(TypedDict):
    """The lock file that an upgrade proposes."""

    lock: FreeForm
    # The images that a host outside the run, or a paused one, uses too.
    shared_images: list[str]
    # The recipes and engines of the hosts that take part.
    recipes: list[str]
    engines: list[str]
