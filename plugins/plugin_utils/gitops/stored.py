"""The controller's settings and state, as its home folder keeps them. See docs/reference/formats.md."""

import json
from pathlib import Path
from typing import TypedDict, cast

from ...module_utils import atomic
from ...module_utils.contract.services import Verdict
from ...module_utils.contract.words import Word
from ..findings import BadInput
from . import places

FORMAT = 1
_STATE = "state.json"


class OnDrift(Word):
    REPAIR = "repair"
    REPORT = "report"


class Event(Word):
    DEPLOYED = "deployed"
    HELD_BACK = "held back"
    FAILED = "failed"
    RETRYING = "retrying"
    REFUSED = "refused"
    UNREACHABLE = "unreachable"
    DRIFT = "drift"
    REPAIRED = "repaired"
    UNREPAIRED = "unrepaired"
    UPGRADED = "upgraded"
    NOT_UPGRADED = "not upgraded"
    UPGRADE_FAILED = "upgrade failed"
    PUT_BACK = "put back"
    ERROR = "error"


class Topic(Word):
    """A trouble that can last for many looks, and so is told only when its text changes."""

    ROLLOUT = "rollout"
    DRIFT = "drift"
    REPAIR = "repair"
    GIT = "git"
    ERROR = "error"


class Message(TypedDict):
    """What the webhook gets. Slack reads `text`, and Discord its shorter twin `content`."""

    event: Event
    commit: str
    controller: str
    at: str
    text: str
    content: str


class ControllerSettings(TypedDict):
    repository: str
    branch: str
    inventory: str
    interval_seconds: int
    drift: OnDrift
    format: int
    signed: bool
    environment: dict[str, str]


class ControllerState(TypedDict, total=False):
    """What the controller remembers between looks. Once loaded, it has every key but `why`."""

    format: int
    # The newest commit, and what has become of it.
    commit: str
    outcome: Verdict
    # Why it was refused, or failed for good.
    why: str
    # The last commit whose signature passed, and the last that was deployed.
    trusted: str
    good: str
    # Tries in a row, and the time before which there is no other.
    failures: int
    retry_at: float
    # Hosts that were off, held or stopped during the last rollout, and have yet to catch up.
    off: list[str]
    # Hosts that wait for a canary's time to be over.
    waiting: list[str]
    said: dict[Topic, str]
    unsent: list[Message]


def read_optional(path: Path) -> str:
    """Read a file that need not exist. One that exists and cannot be read is an error."""
    try:
        return path.read_text(errors="replace").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}. Run `sparkfleet controller` again.") from None


def _load(path: Path, fix: str) -> object:
    try:
        document = json.loads(read_optional(path))
    except ValueError as error:
        raise BadInput(f"{path} is damaged ({error}). {fix}") from None
    if not isinstance(document, dict):
        raise BadInput(f"{path} is damaged (it is no JSON object). {fix}")
    if document and document.get("format") != FORMAT:
        raise BadInput(f"{path} has format {document.get('format')}, and this sparkfleet reads {FORMAT}. Upgrade it.")
    return document


def load_settings(home: Path) -> ControllerSettings:
    return cast(ControllerSettings, _load(home / places.SETTINGS.name, "Run `sparkfleet controller` again."))


def load_state(home: Path) -> ControllerState:
    state = ControllerState(
        format=FORMAT,
        commit="",
        outcome=Verdict.NONE,
        trusted="",
        good="",
        failures=0,
        retry_at=0,
        off=[],
        waiting=[],
        said={},
        unsent=[],
    )
    if (home / _STATE).exists():
        state.update(cast(ControllerState, _load(home / _STATE, "Restore it, or remove it to start afresh.")))
    return state


def save_state(home: Path, state: ControllerState) -> None:
    atomic.replace(home / _STATE, json.dumps(state, indent=1) + "\n")
