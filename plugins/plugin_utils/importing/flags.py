"""Sorts a server's words into flags and their values, and turns those into an entry's `args`."""

import re
from typing import Any

from ..engines import ENGINES
from ..engines.llamacpp import REPEATED
from ..findings import BadInput
from ..reading import parse_json
from . import holes
from .launch import Launch

SECRET_VALUE = re.compile(r"\b(hf_|sk-|nvapi-|ghp_|github_pat_)[\w-]{8,}|://[^/\s:]+:[^/\s]+@")
# The variables of llama.cpp that stand for flags which an entry has keys for.
AS_FLAGS = {
    f"LLAMA_ARG_{flag.upper().replace('-', '_')}": flag
    for flag in ("model", "hf-repo", "hf-file", "port", "alias", "models-dir", "models-preset")
}
_IS_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(=|$)")
_SWITCH = re.compile(r"(enable|disable|no|trust|enforce|async)-.*|jinja|metrics|mlock|embeddings?|kv-unified|.*-only")
_TAKES_ONE = re.compile(
    r".*-(len|size|utilization|seqs|tokens|dtype|parser|layers|backend|format)|model|port|host|dtype|quantization"
    r"|parallel|threads|temp|seed|flash-attn|cache-type-[kv]"
)
_SECRET_FLAG = re.compile(r"(^|[.-])(api[_-]?key|password|secret)$")


def typed(text: str) -> str | int | float:
    """Gives a number only if it would be written back as the same text."""
    if re.fullmatch(r"-?[0-9]{1,20}", text) and str(int(text)) == text:
        return int(text)
    if re.fullmatch(r"-?[0-9]{1,20}\.[0-9]{1,20}", text) and str(float(text)) == text:
        return float(text)
    return text


class Flags:
    """Holds each flag's values by its long name. Of two mentions, the last wins."""

    def __init__(self, launch: Launch, notes: list[str]) -> None:
        self.engine, self.notes = ENGINES[launch.engine], notes
        self._repeated = REPEATED if launch.engine == "llamacpp" else set()
        # What stands before the first flag.
        self.before: list[str] = []
        self.values = {
            flag: [launch.env[name]] for name, flag in AS_FLAGS.items() if holes.settled(launch.env.get(name, ""))
        }
        self._sort(launch.words)

    def _sort(self, words: list[str]) -> None:
        name, values, unknown = "", self.before, []
        for word in words:
            if level := re.fullmatch(r"-O=?(\d)", word):
                word = f"--optimization-level={level[1]}"
            if _IS_FLAG.match(word):
                name, values = self._begin(word)
            elif holes.is_hole(word, holes.Kind.ABSENT, holes.Kind.UNKNOWN) and (values or _SWITCH.fullmatch(name)):
                unknown += holes.names(word)
            elif word != "--":
                values.append(word)
        unknown += self._take_unset_before_model()
        if unknown:
            self.notes.append(
                f"the text does not settle {', '.join(dict.fromkeys(unknown))}. If that holds flags, add them to args."
            )

    def _take_unset_before_model(self) -> list[str]:
        """Removes the unset variables before the first flag, unless one of them has to be the model."""
        unset = [word for word in self.before if holes.is_hole(word, holes.Kind.ABSENT)]
        if len(unset) == len(self.before) and not {"model", "hf-repo"} & set(self.values):
            return []
        self.before = [word for word in self.before if not holes.is_hole(word, holes.Kind.ABSENT)]
        return holes.names("".join(unset))

    def _begin(self, word: str) -> tuple[str, list[str]]:
        given, has_value, value = word.lstrip("-").partition("=")
        flag, dot, keys = given.partition(".")
        flag = flag.replace("_", "-")
        name = self.engine.short_flags.get(flag, flag) + dot + keys
        self.values.pop(name.removeprefix("no-") if name.startswith("no-") else f"no-{name}", None)
        if not (name.endswith("+") or name in self._repeated):
            self.values[name] = []
        values = self.values.setdefault(name, [])
        if has_value:
            values.append(value)
        return name, values

    def take(self, *names: str) -> list[str]:
        """Removes flags, and gives their values."""
        return [value for name in names for value in self.values.pop(name, [])]

    def take_stray_model(self) -> list[str]:
        """Removes a model that follows the flags, where vLLM also takes it."""
        for flag, values in self.values.items():
            if values and (_SWITCH.fullmatch(flag) or len(values) > 1) and "/" in values[-1] and "name" not in flag:
                return [values.pop()]
        return []

    def drop_stray_words(self) -> None:
        for flag, values in self.values.items():
            if len(values) > 1 and _TAKES_ONE.fullmatch(flag) and flag not in self._repeated:
                self.notes.append(f"--{flag} takes one value. What follows {holes.shown(values[0])} is left out.")
                del values[1:]

    def args(self) -> dict[str, Any]:
        """Gives the remaining flags as an entry has them, with the holes of the home and working folders."""
        found: dict[str, Any] = {}
        for flag, values in self.values.items():
            if why := self._why_left_out(flag, values):
                self.notes.append(f"--{flag} is left out, as {why}")
            elif flag.endswith("+"):
                found[flag[:-1]] = [typed(each) for value in values for each in value.split(",")]
            elif flag.startswith("no-") and not values:
                found[flag.removeprefix("no-")] = False
            elif len(values) == 1:
                found[flag] = self._value(flag, values[0])
            else:
                found[flag] = [typed(value) for value in values] or True
        return found

    def _why_left_out(self, flag: str, values: list[str]) -> str:
        if any(map(SECRET_VALUE.search, values)) or (values and _SECRET_FLAG.search(flag)):
            return "it seems to hold a secret, and arguments show in ps."
        if flag in self.engine.reserved or flag == "download-dir":
            return "sparkfleet sets that itself."
        rest = " ".join(value.removeprefix(f"{holes.HOME}/").removeprefix(f"{holes.PWD}/") for value in values)
        if holes.has_hole(rest):
            return f"the text does not set {', '.join(holes.names(rest))}. Add it to args."
        return ""

    def _value(self, flag: str, text: str) -> Any:
        if re.fullmatch(self.engine.json_flags, flag) and text.lstrip().startswith("{"):
            try:
                return parse_json(text)
            except BadInput as error:
                raise BadInput(f"--{flag} has {error}") from None
        if re.fullmatch(self.engine.numeric_flags, flag) and re.fullmatch(r"0?\.[0-9]+", text):
            return float(text)
        return typed(text)
