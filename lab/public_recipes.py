"""Counts how many recipes of the public collections import and then plan, and how many Compose files import rightly.

Usage: python -m lab.public_recipes FOLDER...  where each folder is a clone. They are not part of this repository.
Compose files need docker-compose on PATH.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.engines import ENGINES
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput, Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.fit.review import review
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.command import convert
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.vllm_recipes import PROFILES
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.lockfile import Lock

from .imports import real_compose


def _hardware(document: dict[str, Any]) -> str | None:
    """Names the hardware that a recipe is for, or None for another engine or hardware that is not ours."""
    if "meta" not in document:
        return "dgx-spark" if document.get("runtime", "vllm") in ("vllm", "sglang") else None
    listed = [] if "omni" in document["meta"]["tasks"] else document["meta"].get("hardware") or {}
    return next((name for name, each in PROFILES.items() if any(key.startswith(each.id) for key in listed)), None)


def _flags(document: dict[str, Any], variant: str, hardware: str) -> set[str]:
    """Lists a recipe's flags apart from the importer, so that a flag which it loses is noticed."""
    if "meta" in document:
        chosen = document["variants"][variant]
        features = [
            each
            for key, each in (document.get("features") or {}).items()
            if key not in (document.get("opt_in_features") or [])
        ]
        exact = (chosen.get("hardware_overrides") or {}).get(PROFILES[hardware].id, {})
        lists = [document["model"].get("base_args"), chosen.get("extra_args"), exact.get("extra_args")]
        text = " ".join(
            str(word) for words in [*lists, *(each.get("args") for each in features)] for word in words or []
        )
    else:
        text = re.sub(r"(?m)^\s*#.*", "", document["command"])
    names = [name.replace("_", "-") for name in re.findall(r"(?:^|\s)--?([a-zA-Z][\w-]*)", text)]
    engine = ENGINES["sglang" if document.get("runtime") == "sglang" else "vllm"]
    return {engine.short_flags.get(name, name) for name in names}


def outcome(text: str, document: dict[str, Any], fleet: Path) -> str:
    """Imports a recipe, and plans it in a fleet folder that has the collections' mods."""
    try:
        entries, notes = convert(text, folder=fleet)
    except BadInput as error:
        return f"refused: {error}"
    ((name, entry),), hardware, findings = entries.items(), _hardware(document) or "dgx-spark", Findings()
    hosts = {f"h{number}": {"hardware": hardware, "models": entries} for number in range(entry.get("nodes") or 1)}
    host = plan_fleet(hosts, fleet, Lock(), findings).hosts["h0"]
    review(host, Lock(), findings)
    if findings.failed:
        return f"does not plan: {findings.text().splitlines()[-1]}"
    kept = {word[2:].partition("=")[0] for word in host.models[name].argv(Lock()) if word.startswith("--")}
    variant = "".join(re.findall(r"the variant (\S+) for", " ".join(notes)))
    if lost := _flags(document, variant, hardware) - kept:
        return f"loses flags: {', '.join(lost)}"
    return "plans, flagged as incomplete" if any("INCOMPLETE" in note for note in notes) else "plans"


def _judged(path: Path, fleet: Path) -> tuple[str, str] | None:
    """Gives a file's group and its outcome, or None if it is neither a recipe nor a Compose file with an engine."""
    if real_compose.starts_a_model(text := path.read_text()):
        return "Compose", real_compose.outcome(path)
    document = yaml.safe_load(text) if path.suffix == ".yaml" else None
    if isinstance(document, dict) and "model" in document and {"meta", "command"} & set(document):
        return "ours" if _hardware(document) else "other", outcome(text, document, fleet)
    return None


def main(folders: list[str]) -> None:
    # sparkrun looks for a mod in eugr's collection too.
    fleet = next((Path(each) for each in folders if Path(each, "mods").is_dir()), Path.cwd())
    for folder in folders:
        counts: Counter[str] = Counter()
        for path in sorted(Path(folder).rglob("*.y*ml")):
            if judged := _judged(path, fleet):
                group, result = judged
                counts[f"{group}, {result.partition(':')[0]}"] += 1
                if ":" in result:
                    print(f"  {group}: {path.relative_to(folder)}: {result}")
        print(folder, dict(sorted(counts.items())))


if __name__ == "__main__":
    main(sys.argv[1:])
