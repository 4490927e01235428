"""Facts about the GitOps controller, on the host that is one."""

from __future__ import annotations

import json

from ...contract.facts import ControllerFacts
from ...contract.services import GITOPS_HOME, Verdict
from ..base import system


def facts(unread: list[str]) -> ControllerFacts | None:
    """Say what the controller made of the newest commit, or None if this host has not looked at one."""
    path = f"{GITOPS_HOME}/state.json"
    if not (text := system.read(path)):
        return None
    try:
        state = json.loads(text)
        said = state.get("said", {})
        return ControllerFacts(
            commit=state["commit"],
            outcome=Verdict(state["outcome"]),
            why=state.get("why", ""),
            trouble=said.get("git") or said.get("error") or said.get("rollout") or "",
        )
    except (ValueError, KeyError, AttributeError) as error:
        unread.append(f"the controller's state in {path} cannot be read: {error!r}")
        return None
