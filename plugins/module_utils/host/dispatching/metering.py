"""Takes the engine's own count of tokens from a reply as it passes, and hides one that the client did not ask for."""

from __future__ import annotations

import json
import re

from ...contract.words import FreeForm

# This cannot stand within a JSON string, where the quotes would be escaped.
_USAGE = re.compile(rb'"usage": ?(?=\{)')
_LONGEST_USAGE = 4096
_NO_CHOICES = re.compile(rb'"choices": ?(\[\]|null)')
_FINISHED = re.compile(rb'"finish_reason": ?"')
# What llama.cpp and vLLM put in a stream's last event, whichever that is.
_OF_THE_LAST = re.compile(rb',("timings":)\{[^{}]*\}|,("system_fingerprint":)"[^"]*"')
# Once a count is asked for, Ollama adds this to each piece of a completion.
_EMPTY_USAGE = b',"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}'
# Up to the last blank line, and from one blank line to the next.
_WHOLE_EVENTS = re.compile(rb".*\n\r?\n", re.DOTALL)
_EVENT = re.compile(rb".*?\n\r?\n", re.DOTALL)
_LONGEST_EVENT = 16 << 20
_DECODER = json.JSONDecoder()
# So that no reply can overflow the stored sums.
_MOST_TOKENS = 1 << 32


def _numbers(usage: FreeForm) -> dict[str, int]:
    """Return the counts in a `usage` object and in its details of the input."""
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    both = {**usage, **(details if isinstance(details, dict) else {})}
    return {name: value for name, value in both.items() if type(value) is int and 0 < value < _MOST_TOKENS}


class Meter:
    """Reads a reply that is one document. `feed` returns what the client is to get now, and `rest` what is left."""

    def __init__(self) -> None:
        self.found: dict[str, int] = {}
        self.kept = b""

    def _scan(self, data: bytes) -> None:
        """Take the counts in this data. Later ones replace earlier ones, which may be estimates or only a part."""
        for match in _USAGE.finditer(data):
            try:
                usage = _DECODER.raw_decode(data[match.end() : match.end() + _LONGEST_USAGE].decode("latin-1"))[0]
            except (ValueError, RecursionError):
                continue  # the next piece brings its end
            self.found.update(_numbers(usage))

    def feed(self, piece: bytes) -> bytes:
        self._scan(window := self.kept + piece)
        self.kept = window[-_LONGEST_USAGE:]
        return piece

    def rest(self) -> bytes:
        return b""

    @property
    def output_tokens(self) -> int:
        return self.found.get("completion_tokens") or self.found.get("output_tokens", 0)

    @property
    def cached_tokens(self) -> int:
        return self.found.get("cached_tokens") or self.found.get("cache_read_input_tokens", 0)

    @property
    def input_tokens(self) -> int:
        # The messages route leaves cached tokens out of its input, and a reranker may give only a total.
        parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        stated = self.found.get("prompt_tokens") or sum(self.found.get(name, 0) for name in parts)
        return stated or max(self.found.get("total_tokens", 0) - self.output_tokens, 0)


class StreamMeter(Meter):
    """Reads a stream of events, and passes each on when it is whole."""

    def __init__(self, hides_usage: bool) -> None:
        super().__init__()
        self.hides_usage = hides_usage
        # The event that ends a choice. It waits for the next, which follows at once.
        self.finish = b""

    def _move_to_finish(self, last: bytes) -> None:
        for field in _OF_THE_LAST.finditer(last):
            if (field[1] or field[2]) not in self.finish:
                before, brace, after = self.finish.rpartition(b"}")
                self.finish = before + field[0] + brace + after

    def _without_usage(self, events: bytes) -> bytes:
        """Drop the event that has only the count, and leave the others as the engine would have sent them."""
        passed = []
        for event in _EVENT.findall(events.replace(_EMPTY_USAGE, b"")):
            is_count = bool(_USAGE.search(event) and _NO_CHOICES.search(event))
            if is_count and self.finish:
                self._move_to_finish(event)
            passed.append(self.finish)
            self.finish = b""
            if _FINISHED.search(event):
                self.finish = event
            elif not is_count:
                passed.append(event)
        return b"".join(passed)

    def feed(self, piece: bytes) -> bytes:
        events, self.kept = self.kept + piece, b""
        if not events.endswith(b"\n\n") and len(events) < _LONGEST_EVENT:
            whole = _WHOLE_EVENTS.match(events)
            end = whole.end() if whole else 0
            events, self.kept = events[:end], events[end:]
        has_usage = _USAGE.search(events)
        if has_usage:
            self._scan(events)
        if self.hides_usage and (has_usage or self.finish or _FINISHED.search(events)):
            return self._without_usage(events)
        return events

    def rest(self) -> bytes:
        self._scan(self.kept)
        return self.finish + self.kept
