"""Tells a user's own checks from the built-in ones."""

from ...module_utils.contract.check_names import BUILT_IN, BY_DEFAULT
from ..engines.base import Problem
from ..findings import Findings, nearest
from .layers import Merged

_QUESTION = ("prompt", "expect")


def problems(merged: Merged) -> list[Problem]:
    """List the checks that are neither built in nor complete."""
    found = []
    for name, check in merged.checks.items():
        if name not in BUILT_IN and check.get("level") != "off" and not all(check.get(key) for key in _QUESTION):
            text = f"checks.{name} is not a built-in check. {nearest(name, BUILT_IN)}"
            found.append(Problem(f"checks.{name}", f"{text} One of your own needs prompt and expect."))
    return found


def _rename(merged: Merged, name: str, findings: Findings) -> None:
    own = f"own-{name}"
    while own in merged.checks:
        own = f"own-{own}"
    merged.checks[own] = merged.checks.pop(name)
    fate = "does not run"
    if name in BY_DEFAULT[merged.values.get("task", "chat")]:
        fate = "runs too"
        # At the level that it had while it ran in the other's place.
        merged.checks[name] = merged.checks[own].copy()
        for key in (*_QUESTION, "advice"):
            merged.checks[name].pop(key, None)
    findings.warn(
        f"checks.{name} has the name of a built-in check. Yours runs as {own}, and the built-in {fate}. "
        "Give yours another name."
    )


def rename_clashes(merged: Merged, findings: Findings) -> None:
    """Give another name to each own check that has a built-in's, since a host would run the built-in in its place."""
    for name, check in list(merged.checks.items()):
        if name not in BUILT_IN or check.get("level") == "off":
            continue
        given = [key for key in _QUESTION if check.get(key)]
        if len(given) == len(_QUESTION):
            _rename(merged, name, findings)
        elif given:
            findings.warn(
                f"checks.{name} is a built-in check, which ignores {given[0]}. "
                "One of your own needs another name, prompt and expect."
            )
