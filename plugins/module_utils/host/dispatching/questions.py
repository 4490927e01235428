"""Finds what a request's body asks for, and makes the two changes that a gateway needs. All else stays as it came."""

from __future__ import annotations

import json
import random
import re
import zlib
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesHeaderParser
from typing import NamedTuple

from .wire import Refusal

# On these, an engine counts a stream's tokens only if it is asked to.
_COUNTED_IF_ASKED = ("/v1/chat/completions", "/v1/completions")
_SPACE = re.compile(r"[ \t\r\n]*")
# Whether the JSON is valid in every detail is for the engine to say.
_DECODER = json.JSONDecoder(strict=False)
_SAMPLE, _MOST_SAMPLES = 128, 32
_MOST_PARTS, _LONGEST_PART_HEAD = 1000, 8192


class Edit(NamedTuple):
    """Bytes to stand in the place of body[start:end]."""

    start: int
    end: int
    text: bytes


class Member(NamedTuple):
    """One of a JSON object's own members, with the place of its value."""

    name: str
    value: object
    start: int
    end: int


@dataclass
class Question:
    body: bytearray
    model: str
    # Where the model's name stands, and whether as JSON.
    model_place: tuple[int, int]
    is_json: bool
    # The same in every turn of one conversation.
    conversation: int
    # Asks for a stream's count, which the client has not done and must not see.
    ask_for_usage: Edit | None = None

    def pieces(self, model: str) -> list[bytes | memoryview]:
        """Return the body as the engine of `model` is to get it."""
        edits = [self.ask_for_usage] if self.ask_for_usage else []
        if model != self.model:
            edits.append(Edit(*self.model_place, (json.dumps(model) if self.is_json else model).encode()))
        whole, at = memoryview(self.body), 0
        pieces: list[bytes | memoryview] = []
        for edit in sorted(edits):
            pieces += [whole[at : edit.start], edit.text]
            at = edit.end
        return [*pieces, whole[at:]]


def _past_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _past(mark: str, text: str, at: int) -> int:
    if text[at] != mark:
        raise ValueError(mark)
    return _past_space(text, at + 1)


def _members(body: bytearray) -> list[Member]:
    """List the members of a JSON object. It is read as Latin-1, so that a place in the text is one in the bytes."""
    text = body.decode("latin-1")
    members: list[Member] = []
    at = _past("{", text, _past_space(text, 0))
    while text[at] != "}":
        name, at = _DECODER.raw_decode(text, _past(",", text, at) if members else at)
        start = _past(":", text, _past_space(text, at))
        value, end = _DECODER.raw_decode(text, start)
        members.append(Member(str(name), value, start, end))
        at = _past_space(text, end)
    if _past("}", text, at) < len(text):
        raise Refusal(400, "The body goes on after its JSON.")
    return members


def _texts(content: object) -> list[str]:
    """List the texts of a message, whether it is plain or in parts: clients change that from turn to turn."""
    parts = content if isinstance(content, list) else [content]
    found = [each.get("text") if isinstance(each, dict) else each for each in parts[:_MOST_SAMPLES]]
    return [each for each in found if isinstance(each, str)]


def _conversation(turns: object) -> int:
    """Number a conversation by its messages up to the user's first. A bare prompt grows, so only its start counts."""
    samples = [text[: 8 * _SAMPLE] for text in _texts(turns)]
    for turn in turns[:_MOST_SAMPLES] if isinstance(turns, list) else []:
        if isinstance(turn, dict):
            samples += [f"{text[:_SAMPLE]}{len(text)}{text[-_SAMPLE:]}" for text in _texts(turn.get("content"))]
            if turn.get("role") == "user":
                break
    return zlib.crc32("".join(samples).encode("utf-8", "replace")) if samples else random.getrandbits(32)


def _usage_edit(members: dict[str, Member], last: Member) -> Edit | None:
    # Engines that are written in Python also take 1 and "true".
    if "stream" not in members or str(members["stream"].value).lower() not in (
        "true",
        "1",
        "1.0",
        "yes",
        "on",
        "t",
        "y",
    ):
        return None
    if not (given := members.get("stream_options")):
        return Edit(last.end, last.end, b',"stream_options":{"include_usage":true}')
    options = given.value or {}
    if not isinstance(options, dict) or options.get("include_usage") is True:
        return None
    # Without include_usage, the client's wish for a count in every chunk had no effect.
    others = {name: value for name, value in options.items() if name != "continuous_usage_stats"}
    return Edit(given.start, given.end, json.dumps({**others, "include_usage": True}).encode())


def _only(names: list[str]) -> int:
    """Return which of these names is the model's. Some engines take the last of two, and some ignore letter case."""
    places = [at for at, name in enumerate(names) if name.lower() == "model"]
    if len(places) > 1:
        raise Refusal(400, "The body names a model more than once.")
    if not places or names[places[0]] != "model":
        raise Refusal(400, "The body must name a model.")
    return places[0]


def _of_json(body: bytearray, path: str) -> Question:
    try:
        members = _members(body)
    except (ValueError, IndexError, RecursionError):
        raise Refusal(400, "The body must be a JSON object.") from None
    model = members[_only([each.name for each in members])]
    if not isinstance(model.value, str):
        raise Refusal(400, "The body must name a model.")
    name = _DECODER.decode(body[model.start : model.end].decode(errors="replace"))
    by_name = {each.name: each for each in members}
    turns = next((by_name[field].value for field in ("messages", "input", "prompt") if field in by_name), None)
    edit = _usage_edit(by_name, members[-1]) if path in _COUNTED_IF_ASKED else None
    return Question(body, name, (model.start, model.end), True, _conversation(turns), edit)


def _fields(body: bytearray, boundary: str) -> list[Member]:
    """List a form's fields. Their values stay where they are, as one of them is a whole recording."""
    mark = b"\r\n--" + boundary.encode()
    fields: list[Member] = []
    at = body.index(mark[2:]) + len(mark) - 2
    while body[at : at + 2] != b"--":
        if len(fields) == _MOST_PARTS:
            raise Refusal(400, f"The form has more than {_MOST_PARTS} fields.")
        start = body.index(b"\r\n\r\n", at, at + _LONGEST_PART_HEAD) + 4
        head = BytesHeaderParser().parsebytes(bytes(body[at:start]).lstrip())
        end = body.index(mark, start)
        fields.append(Member(str(head.get_param("name", header="content-disposition")), None, start, end))
        at = end + len(mark)
    return fields


def _of_form(body: bytearray, content_type: str) -> Question:
    head = Message()
    head["content-type"] = content_type
    try:
        fields = _fields(body, head.get_boundary(""))
    except ValueError:
        raise Refusal(400, "The body is not a whole multipart form.") from None
    model = fields[_only([each.name for each in fields])]
    name = body[model.start : model.end].decode(errors="replace")
    return Question(body, name, (model.start, model.end), False, random.getrandbits(32))


def read(body: bytearray, path: str, content_type: str) -> Question:
    """Understand a body, or raise the refusal that it deserves."""
    if path.startswith("/v1/audio/") and content_type.lower().startswith("multipart/"):
        return _of_form(body, content_type)
    return _of_json(body, path)
