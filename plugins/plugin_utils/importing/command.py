"""Runs `sparkfleet import`: tells what kind of text it has, and prints the entries for the servers in it."""

import argparse
import itertools
import re
import sys
from pathlib import Path
from typing import Any

import yaml

from ..findings import BadInput
from ..reading import MAX_DEPTH, read_text
from ..tables import printable
from . import compose, holes, llama_swap, pages, spark_recipes, systemd, vllm_recipes
from .documents import parse_document, reparsed_as_go_does
from .entry import Converter, Entry
from .finder import Finder
from .launch import Launch

_MOST_REASONS = 20
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,30}m")


def _read_recipe(document: dict[str, Any], finder: Finder, hardware: str | None, variant: str | None) -> None:
    try:
        if "meta" in document and isinstance(document.get("model"), dict):
            vllm_recipes.read(document, finder, hardware, variant)
        else:
            spark_recipes.read(document, finder)
    except (AttributeError, TypeError, LookupError, ValueError, ArithmeticError):
        raise BadInput("it looks like a recipe, but a key is missing or has the wrong kind of value.") from None


def _read_document(text: str, finder: Finder, hardware: str | None, variant: str | None) -> None:
    if systemd.SECTION.search(text) and not pages.YAML_KEY.search(text):
        systemd.read(text, finder)
        return
    document = parse_document(text, "it")
    if not isinstance(document, dict):
        raise BadInput("it is YAML, but no Compose file, llama-swap file or recipe.")
    if "services" in document or isinstance(document.get("include"), list):
        compose.read(reparsed_as_go_does(text), finder)
    elif "models" in document and "model" not in document:
        llama_swap.read(reparsed_as_go_does(text), finder)
    else:
        _read_recipe(document, finder, hardware, variant)


def _find(text: str, finder: Finder, hardware: str | None, variant: str | None) -> None:
    contents = pages.contents(text, finder)
    finder.script(contents.script, Launch())
    documents = contents.documents
    if not (documents or finder.launches):
        documents = [written for written in finder.world.files.values() if pages.is_document(written)]
    for document in documents:
        try:
            _read_document(document, finder, hardware, variant)
        except BadInput as error:
            finder.leave_out("a file within it", error)


def _nothing_found(text: str, finder: Finder, notes: list[str]) -> BadInput:
    if len(finder.refusals) == 1:
        return BadInput(holes.shown(str(finder.refusals[0])))
    if finder.world.stopped_at:
        notes = [f"with nothing set, the script ends on line {finder.world.stopped_at}.", *notes]
    if re.search(r"\$\{?[1#]", text):
        notes = [*notes, "if it starts a server only when given arguments, add `set -- ARGUMENTS` as its first line."]
    why = "".join(f"\n  {holes.shown(note)}" for note in list(dict.fromkeys(notes))[:_MOST_REASONS])
    return BadInput(f"it has no `docker run`, `vllm serve`, `llama-server` or `ollama run` that serves a model.{why}")


def convert(
    text: str, hardware: str | None = None, variant: str | None = None, folder: Path | None = None
) -> tuple[dict[str, Entry], list[str]]:
    """Gives the entries by name, and the warnings. Files that the text names are looked for in `folder`."""
    if "\n" not in text and text.endswith("\r"):
        text = text.replace("\r", "\n")
    text = holes.cleaned(_COLOUR.sub("", text))
    finder = Finder(len(text), folder)
    try:
        _find(text, finder, hardware, variant)
    except RecursionError:
        raise BadInput(f"it nests deeper than {MAX_DEPTH} levels.") from None
    entries: dict[str, Entry] = {}
    entry_notes = []
    for launch in finder.launches:
        converter = Converter(launch)
        try:
            name, entry = converter.convert()
        except BadInput as error:
            finder.leave_out("one of its commands", error)
            continue
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        name = next(each for each in names if entries.get(each, entry) == entry)
        entries[name] = entry
        entry_notes += [f"{name}: {note}" for note in converter.notes]
    notes = finder.all_notes() + entry_notes
    if not entries:
        raise _nothing_found(text, finder, notes)
    if len(entries) > 1 and not finder.launches[0].names:
        notes.append(f"there are {len(entries)} entries. If they are alternatives, keep one.")
    return entries, list(dict.fromkeys(map(holes.shown, notes)))


class _Dumper(yaml.SafeDumper):
    """Writes lists of words on one line."""

    def represent_list(self, data: Any) -> Any:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_Dumper.add_representer(list, _Dumper.represent_list)


def main(options: argparse.Namespace) -> int:
    path = Path("/dev/stdin" if options.file == "-" else options.file)
    text, folder = read_text(path), None if path.is_relative_to("/dev") else path.parent
    try:
        entries, notes = convert(text, options.hardware, options.variant, folder)
    except BadInput as error:
        raise BadInput(f"cannot import {options.file}: {error}") from None
    if options.name:
        first, *others = entries
        if options.name in others:
            raise BadInput(f"--name {options.name} is the name of another of its entries. Choose a different one.")
        entries = {options.name: entries[first]} | {name: entries[name] for name in others}
    for note in notes:
        print(printable(f"warning: {note}"), file=sys.stderr)
    print(
        yaml.dump({"sparkfleet_models": entries}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000),
        end="",
    )
    return 0
