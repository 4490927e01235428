"""Good thinking models, whose habits once looked like faults."""

import itertools

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint import checks
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint.client import Endpoint

from lab.standins import fake_engine


class Thinker(fake_engine.Engine):
    thoughts = 0

    def pieces(self, request):
        yield from (("reasoning", f"step{number} ") for number in range(self.thoughts))
        yield from super().pieces(request)


class CutShort(Thinker):
    """256 tokens end in the middle of its answer."""

    thoughts = 254


class CutCalls(fake_engine.Handler):
    def deltas(self, request):
        if request.get("tools") and request["max_tokens"] <= checks.SHORT:
            yield {"tool_calls": [{"index": 0, "function": {"name": "find_order", "arguments": '{"co'}}]}, "length"
        else:
            yield from super().deltas(request)


class LoopsWhenGreedy(Thinker):
    def pieces(self, request):
        if request["temperature"] == 0:
            return itertools.repeat(("reasoning", "Wait, let me check. "))
        return super().pieces(request)


class FlakyJson(Thinker):
    replies = 0

    def answer(self, request):
        self.replies += "response_format" in request
        return '{"{"capital"' if "response_format" in request and self.replies == 1 else super().answer(request)


class Slow(Thinker):
    """Its long try takes four times as long as its short one, and so longer than a server may be silent."""

    def pieces(self, request):
        yield from (("content", f"<think>step{number} ") for number in range(1000))
        yield "content", "</think> Paris"


def statuses(serve, kind, chosen=(), handler=fake_engine.Handler, timeout=5, token_ms="0.1"):
    engine = kind(fake_engine.parse(["--fake-token-ms", token_ms]))
    engine.RequestHandlerClass = handler
    results = checks.verify(checks.Session(Endpoint(f"{serve(engine)}/v1", timeout=timeout), "smol"), dict(chosen))
    return {each["name"]: each["status"] for each in results}


@pytest.mark.parametrize("kind", [CutShort, LoopsWhenGreedy])
def test_it_passes(serve, kind):
    assert set(statuses(serve, kind).values()) == {"pass"}


def test_a_tool_call_that_was_cut_is_asked_for_again(serve):
    assert statuses(serve, Thinker, {"tools": {}}, CutCalls)["tools"] == "pass"


def test_one_broken_reply_in_json_mode_is_a_warning(serve):
    assert statuses(serve, FlakyJson)["json"] == "warn"


def test_the_long_try_gets_the_time_that_the_models_pace_needs(serve):
    off = {name: {"level": "off"} for name in ("stream", "speed", "json")}
    assert statuses(serve, Slow, off, timeout=1, token_ms="1")["answer"] == "pass"
