"""sparkfleet import."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.contract.legacy import Doc
from ..findings import BadInput
from ..reading import parse_yaml, read_text
from ..tables import printable
from . import compose, shell, spark_recipes, vllm_recipes
from .entry import Converter
from .launch import Finder, Launch

_LOOKS_LIKE_YAML = re.compile(r"(?m)^(services|recipe_version|meta|container|runtime|model|command):(\s|$)")


def _read_document(document: Any, finder: Finder, hardware: str | None, variant: str | None) -> None:
    try:
        if "services" in document:
            compose.read(document, finder)
        elif "meta" in document and isinstance(document.get("model"), dict):
            vllm_recipes.read(document, finder, hardware, variant)
        else:
            spark_recipes.read(document, finder)
    except (AttributeError, TypeError, LookupError, ValueError, ArithmeticError):
        raise BadInput(
            "it looks like a Compose file or a recipe, but a key is missing or has the wrong kind of value."
        ) from None


def convert(text: str, hardware: str | None = None, variant: str | None = None) -> tuple[Doc, list[str]]:
    """The entries by name, and the warnings."""
    finder, text = Finder(), text.replace("\r", "\n") if text.endswith("\r") else text
    # A recipe's guide has fences of its own.
    text = text if re.search(r"(?m)^(meta|recipe_version):", text.partition("```")[0]) else shell.code(text)
    if _LOOKS_LIKE_YAML.search(text) and not re.search(r"(?m)^cat .*<<", text):
        _read_document(parse_yaml(text, "it"), finder, hardware, variant)
    else:
        finder.script(text, Launch())
    entries: Doc = {}
    notes = list(finder.notes)
    for launch in finder.launches:
        converter = Converter(launch)
        try:
            name, entry = converter.convert()
        except BadInput as error:
            if len(finder.launches) == 1:
                raise
            notes.append(f"one of its commands is left out: {error}")
            continue
        if entry not in entries.values():
            name = next(
                each for each in (name, *(f"{name}-{n}" for n in range(2, len(entries) + 3))) if each not in entries
            )
            entries[name] = entry
            notes += [f"{name}: {note}" for note in converter.notes]
    if not entries:
        why = "".join(f"\n  {note}" for note in dict.fromkeys(notes))
        raise BadInput(
            f"it has no `docker run`, `vllm serve`, `llama-server` or `ollama run` that serves a model.{why}"
        )
    if len(entries) > 1:
        notes.append(f"there are {len(entries)} entries. If they are alternatives, keep one.")
    return entries, list(dict.fromkeys(notes))


class _Dumper(yaml.SafeDumper):
    """Lists of words go on one line."""

    def represent_list(self, data: Any) -> Any:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_Dumper.add_representer(list, _Dumper.represent_list)


def main(options: argparse.Namespace) -> int:
    text = read_text(Path("/dev/stdin" if options.file == "-" else options.file))
    try:
        entries, notes = convert(text, options.hardware, options.variant)
    except BadInput as error:
        raise BadInput(f"cannot import {options.file}: {error}") from None
    if options.name:
        entries = {options.name if not at else name: entry for at, (name, entry) in enumerate(entries.items())}
    for note in notes:
        print(printable(f"warning: {note}"), file=sys.stderr)
    print(
        yaml.dump({"sparkfleet_models": entries}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000),
        end="",
    )
    return 0
