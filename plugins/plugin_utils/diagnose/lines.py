"""Splits a log into lines, and each line into its message and what loggers have put before it."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass

LONGEST_LINE = 2000

_LINE = re.compile(r"[^\r\n]+")
# Colours, also as a paste or a journal shows them, and control characters.
_ESCAPES = re.compile(r"(?:\x1b|\ufffd|\^\[|#033)\[[0-9;?]*[A-Za-z]|\[[0-9;]{1,9}m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d|[^\W\d]{3,5}\.? [ \d]?\d|\d{1,2}月 \d\d)"
_LEVEL = r"TRACE|DEBUG|INFO|VERB|WARNING|WARN|ERROR|ERR|CRITICAL|FATAL"
_PREFIXES = (
    # vLLM's and Ray's processes, and PyTorch's ranks.
    r"\((?P<process>[\w:.= -]{0,60}pid=\d+)[^)]{0,40}\)",
    r"\[(?P<rank>rank\d+)\]:",
    # SGLang's, with the process's ranks.
    rf"\[{_DATE} {_CLOCK}(?P<ranks>(?: [A-Z_]{{2,8}}\d+)+)\]",
    # vLLM's logger, which repeats this on each line of a record.
    rf"(?P<vllm>{_LEVEL}) \d\d-\d\d {_CLOCK} \[?(?P<origin>[\w./-]+:\d+)\]",
    rf"time=\S+ level=(?P<ollama>{_LEVEL})(?: source=\S+)?",
    r"\d+\.\d+\.\d+(?:\.\d+)? (?P<llamacpp>[DIWE])(?= |$)",
    rf"\[?(?P<glog>[IWEF])\d{{3,4}} {_CLOCK} +(?:\d+ )?\S+:\d+\]",
    rf"(?:[-|] )?\[?(?P<plain>{_LEVEL})(?:\]|:[\w.]+:|:(?= )| +[-|](?= )|(?= ))",
    r"\S+:\d+:\d+ \[\d+\] (?:\S+:\d+ (?:\(\w+\) )?)?(?=NCCL (?P<nccl>INFO|WARN))",
    # The journal, timestamps, Compose, a launcher's tag, and Markdown.
    rf"(?:{_DATE}[T ])?{_CLOCK} \S+ [\w.@-]+(?:\[\d+\])?:(?<!rror:)(?= |$)",
    rf"\[?(?:{_DATE}[T ])?{_CLOCK}\]?",
    r"[\w.-]+ +\|(?= |$)",
    r"\[[\w./ -]{1,40}\]:?(?= )",
    rf"[\w.-]+:(?= +(?:{_LEVEL})[: ])",
    r"[>|](?= )|\*\*",
)
_PREFIX = re.compile(rf"[ \t]*(?:{'|'.join(_PREFIXES)}) ?")
_LEVEL_GROUPS = ("vllm", "ollama", "llamacpp", "glog", "plain", "nccl")
_WARNS = re.compile(r"(?i:warn(ing)?\b)|\S+:\d+: \w*Warning: |\w+: warning: |W \w+: ")
_MOST_PREFIXES = 8


class Level(enum.Enum):
    UNSTATED = enum.auto()
    INFO = enum.auto()
    WARNING = enum.auto()
    ERROR = enum.auto()


_BY_INITIAL = dict.fromkeys("TDIV", Level.INFO) | dict.fromkeys("ECF", Level.ERROR) | {"W": Level.WARNING}


@dataclass(slots=True)
class Line:
    number: int
    whole: str
    message: str = ""
    indent: int = 0
    level: Level = Level.UNSTATED
    process: str = ""
    # The place in vLLM's source that logged it, which the lines of one record share.
    origin: str = ""


def read(log: str) -> Iterator[Line]:
    """Yield the lines of a log that hold a message."""
    for number, found in enumerate(_LINE.finditer(log)):
        line = _parse(number, _ESCAPES.sub("", found[0][:LONGEST_LINE]).rstrip())
        if line.message:
            yield line


def _parse(number: int, text: str) -> Line:
    line, position = Line(number, text.lstrip()), 0
    for _ in range(_MOST_PREFIXES):
        prefix = _PREFIX.match(text, position)
        if not prefix:
            break
        position = prefix.end()
        line.process += prefix["process"] or prefix["rank"] or prefix["ranks"] or ""
        line.origin = prefix["origin"] or line.origin
        # The innermost level is the engine's own, and any other a launcher's.
        for level in filter(None, prefix.group(*_LEVEL_GROUPS)):
            line.level = _BY_INITIAL[level[0]]
    line.message = text[position:].lstrip()
    line.indent = len(text) - position - len(line.message)
    if line.level is Level.UNSTATED and _WARNS.match(line.message):
        line.level = Level.WARNING
    return line
