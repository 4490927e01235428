"""The bundled recipes' commands, for the real engines' parsers."""

from ansible_collections.sparkfleet.kit.plugins.plugin_utils.engines import ENGINES
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import catalog
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.lockfile import Lock

from .common import ROOT


def commands(engine: str) -> dict[str, list[str]]:
    """Return a command for each recipe, each hardware that it claims, and each rank. Those for a fork are left out."""
    found: dict[str, list[str]] = {}
    for name, recipe in catalog.bundled().items():
        is_for_fork = recipe.get("args", {}).get("load-format") == "b12x"
        for kind in recipe["variants"] if recipe["engine"] == engine and not is_for_fork else []:
            entry = {"recipe": name, "aliases": ["org/Other"]} | ({"thinking": False} if engine != "ollama" else {})
            hosts = {
                f"rank {rank}": {"hardware": kind, "models": {"m": entry}} for rank in range(recipe.get("nodes", 1))
            }
            plan = plan_fleet(hosts, ROOT, Lock(), findings := Findings())
            findings.raise_errors()
            found |= {f"{name}, {kind}, {rank}": host.models["m"].argv(Lock()) for rank, host in plan.hosts.items()}
    return found


def vllm_parse() -> str:
    """Return the script that has vLLM's parser read a command."""
    return ENGINES["vllm"].rehearsal([])[2]
