"""Tells scripts from YAML files and units, and takes both out of a page in Markdown."""

import re
from dataclasses import dataclass, field

from ..findings import BadInput
from . import systemd
from .bash import syntax
from .finder import Finder
from .limits import OverLimit

YAML_KEY = re.compile(
    r"""^(?:\{ *)?["']?(services|include|recipe_version|meta|container|runtime|models?|command)["']? ?:(\s|$)"""
    r"""|\A\s*+\{\s*+"\w+":""",
    re.MULTILINE,
)
_SIGN_OF_A_SCRIPT = re.compile(r"""\A#!|^[^\s#][^\n]{0,300}<<-? ?['"]?\w""", re.MULTILINE)
_FENCE = re.compile(r"^[^\S\n]*+(?:```|~~~)[`~ ]*+(\w*).*$", re.MULTILINE)
_OTHER_LANGUAGES = {"python", "py", "json", "jsonc", "js", "javascript", "typescript", "dockerfile", "jinja", "diff"}
_YAML = {"yaml", "yml"}


def is_document(text: str) -> bool:
    """Tells YAML and units from scripts, which may write such a file themselves."""
    start = YAML_KEY.search(text) or systemd.SECTION.search(text)
    return bool(start and not _SIGN_OF_A_SCRIPT.search(text, 0, start.start()))


@dataclass
class Contents:
    script: str = ""
    documents: list[str] = field(default_factory=list)


def contents(text: str, finder: Finder) -> Contents:
    # A file may have fences of its own, as in a recipe's guide.
    if is_document(text.partition("```")[0]):
        return Contents(documents=[text])
    pieces = _FENCE.split(text)
    if len(pieces) < 5 or text.startswith("#!"):
        text = "".join(pieces[::2])
        return Contents(documents=[text]) if is_document(text) else Contents(script=text)
    found, kept, line = Contents(), [], 1
    for at, (language, piece) in enumerate(zip(["", *pieces[1::2]], pieces[::2], strict=True)):
        is_code, breaks = at % 2 == 1 and language.lower() not in _OTHER_LANGUAGES, piece.count("\n")
        if is_code and is_document(piece) and not piece.lstrip().startswith("{"):
            found.documents.append(piece)
            is_code = False
        # Empty lines stand for the rest, so that messages give the page's own line numbers.
        is_script = is_code and language not in _YAML and _is_script(piece, line, finder)
        kept.append(piece if is_script else "\n" * breaks)
        line += breaks
    found.script = "".join(kept)
    return found


def _is_script(block: str, line: int, finder: Finder) -> bool:
    """Tells a block of commands from one of output. One that names a server is never taken for output."""
    if syntax.NAMES_A_SERVER.search(block):
        return True
    try:
        if not syntax.parse(block, finder.budget, line).skipped:
            return True
    except OverLimit:
        raise
    except BadInput as error:
        if re.search(r"(?m)^(export )?\w+=", block):
            finder.leave_out(f"the block on line {line}", error)
        return False
    return bool(re.search(r"(?m)^(export )?\w+=", block))
