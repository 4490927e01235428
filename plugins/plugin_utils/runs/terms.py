"""The words in which a run's tasks speak to each other."""

from collections.abc import Iterable

from ...module_utils.contract.words import Word
from ..findings import BadInput, nearest

# The command sets these two in the environment.
# The flags by which the command found the fleet, for the commands that a run advises.
FLAGS_VARIABLE = "SPARKFLEET_FLAGS"
# Whom the histories are to name, where that is not the user.
BY_VARIABLE = "SPARKFLEET_BY"


class Mode(Word):
    """What a run is for: the playbook's `plan_mode`."""

    DEPLOY = "deploy"
    UPGRADE = "upgrade"
    ROLLBACK = "rollback"
    STATUS = "status"
    PREVIEW = "preview"
    DOCTOR = "doctor"
    CONTROLLER = "controller"
    RESTART = "restart"
    REBOOT = "reboot"
    UPDATE_OS = "update_os"
    # Each of the rest runs the job of its name on every host.
    STOP = "stop"
    START = "start"
    VERIFY = "verify"
    UNHOLD = "unhold"
    PRUNE = "prune"
    CLEAR = "clear"
    BENCH = "bench"
    TUNE = "tune"
    SELFTEST = "selftest"


# Modes that go by the inventory's models.
DEPLOYING = (Mode.DEPLOY, Mode.UPGRADE)
SWITCHING = (*DEPLOYING, Mode.ROLLBACK)
MAINTAINING = (Mode.RESTART, Mode.REBOOT, Mode.UPDATE_OS)
# Modes that need a sound inventory. The others must work while it is broken.
BY_INVENTORY = (*DEPLOYING, Mode.REBOOT, Mode.UPDATE_OS, Mode.STATUS, Mode.PREVIEW, Mode.CONTROLLER)
# Modes that change nothing for good, and have a report of their own.
MEASURING = (Mode.BENCH, Mode.TUNE, Mode.SELFTEST)


class Scope(Word):
    """How much of a deployment a run covers: the playbook's `plan_scope`. A preparing role's name is a scope too."""

    ALL = "all"
    STAGE = "stage"
    SERVE = "serve"
    PUBLISH = "publish"
    CACHE = "cache"


class Pin(Word):
    """The kinds of pin that an upgrade can move."""

    IMAGES = "images"
    MODELS = "models"
    RECIPES = "recipes"


class Phase(Word):
    """The plays that follow the plan. Each has only the hosts that need it."""

    LOCK = "lock"
    PREPARE = "prepare"
    FILL = "fill"
    MAKE = "make"
    STAGE = "stage"
    ANNOUNCE = "announce"
    SWITCH = "switch"
    PUBLISH = "publish"
    OPERATE = "operate"
    MAINTAIN = "maintain"
    UNLOCK = "unlock"
    FAILED = "failed"


class Verb(Word):
    """What a switch does to one model."""

    NEW = "new"
    CHANGED = "changed"
    REMOVED = "removed"
    REPAIRED = "repaired"
    # These two leave the server running: it is to start at boot, or to pass its checks again.
    ENABLED = "enabled"
    CHECKED = "checked"


# The verbs that bring a release which the host is not running, that start a server, and that stop a healthy one.
BRINGS = (Verb.NEW, Verb.CHANGED)
STARTS = (*BRINGS, Verb.REPAIRED)
STOPS = (Verb.CHANGED, Verb.REMOVED)


class Pause(Word):
    """Why runs leave a host's models alone."""

    STOPPED = "stopped"
    HELD = "held"


def known(given: object, words: Iterable[str], variable: str) -> str:
    """Return a word that the user gave, or refuse it with the nearest known one."""
    names = [str(word) for word in words]
    if given not in names:
        raise BadInput(f"{variable} has {given}, which is not known. {nearest(str(given), names)}")
    return str(given)
