"""Checks by real requests. A status of 200 proves nothing: broken engines give it with garbage."""

from __future__ import annotations

import base64
import copy
import json
import math
import struct
import threading
import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..contract.check_names import BY_DEFAULT
from ..contract.measuring import Speed
from ..contract.release import CheckSettings
from ..contract.state import CheckResult, Verdict
from ..contract.words import FreeForm
from . import garbage, speech
from .client import Endpoint, Fault, Form, Reply

QUESTION = "What is the capital of France?"
SHORT, LONG = 256, 4096
FAIL_BELOW, WARN_BELOW = 0.4, 0.7
# Greedy decoding makes sound models loop in their thought.
SAMPLING = {"temperature": 0.6, "seed": 1}
# With speculation, a sound engine gives broken JSON now and then.
JSON_TRIES = 3

Prompt = str | list[FreeForm]


class Doubt(Exception):
    """Worth a warning, but no proof of a broken server."""


class Garbage(Fault):
    """A reply that is no language."""


def _is_whole(reply: Reply) -> bool:
    return reply.finish != "length"


@dataclass
class Session:
    """The checks of one model, and what the earlier ones have learnt of it."""

    endpoint: Endpoint
    model: str
    task: str = "chat"
    names: list[str] = field(default_factory=list)
    # The names of its LoRA adapters.
    loras: list[str] = field(default_factory=list)
    context: int = 0
    last_good_tok_s: float = 0
    read_clock: Callable[[], str] | None = None
    is_shared: Callable[[], bool] = bool
    figures: Speed = field(default_factory=Speed)

    def _complete(self, prompt: Prompt, max_tokens: int, extra: Mapping[str, object]) -> Reply:
        body: FreeForm = {"model": self.model, "temperature": 0, **extra}
        body["max_tokens"] = min(max_tokens, self.context // 2) if self.context else max_tokens
        if self.task == "completion":
            body["prompt"] = prompt
        else:
            body["messages"] = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if extra.get("stream"):
            body["stream_options"] = {"include_usage": True}
        return self.endpoint.complete(body)

    def send(self, prompt: Prompt, max_tokens: int, **extra: object) -> Reply:
        """Send one request, and raise if the reply is garbage or another model's."""
        reply = self._complete(prompt, max_tokens, extra)
        if "temperature" not in extra and garbage.flaw(reply.reasoning):
            reply = self._complete(prompt, max_tokens, {**extra, **SAMPLING})
        if reply.model and reply.model not in (self.model, *self.names):
            raise Fault(f"the answer came from the model {reply.model!r}, not {self.model!r}")
        for part, text in (("reasoning", reply.reasoning), ("content", reply.content)):
            # A small base model loops by nature when it is left to continue a text.
            if self.task == "chat" and (flaw := garbage.flaw(text)):
                raise Garbage(f"garbage: the {part} {flaw}")
        return reply

    def _send_long(self, prompt: Prompt, short_seconds: float, extra: Mapping[str, object]) -> Reply:
        """Send the long try. Unless it is streamed it is silent to its end, so its limit follows the model's pace."""
        patient = copy.copy(self)
        if not extra.get("stream"):
            patient.endpoint = copy.copy(self.endpoint)
            patient.endpoint.timeout = max(self.endpoint.timeout, 2 * short_seconds * LONG / SHORT)
        return patient.send(prompt, LONG, **extra, **SAMPLING)

    def ask(self, prompt: Prompt, is_enough: Callable[[Reply], bool] = _is_whole, **extra: object) -> Reply:
        """Return a reply that got past its thinking. One that was cut is asked for again, unless it `is_enough`."""
        began = time.monotonic()
        reply = self.send(prompt, SHORT, **extra)
        if reply.finish == "length" and not is_enough(reply):
            reply = self._send_long(prompt, time.monotonic() - began, extra)
        if reply.content.strip() or reply.calls:
            return reply
        if not reply.reasoning.strip():
            raise Fault("the answer is empty")
        if reply.finish != "length":
            raise Fault("the answer is empty and all text came as reasoning: check the reasoning parser")
        raise Doubt("the model ran out of tokens while thinking; its reasoning looks sound, but it gave no answer")

    def expect(self, prompt: Prompt, word: str, **extra: object) -> None:
        def has_word(reply: Reply) -> bool:
            return word.casefold() in reply.content.casefold()

        if not has_word(reply := self.ask(prompt, has_word, **extra)):
            raise Fault(f"wrong answer: expected {word!r} and got {reply.content.strip()[:120]!r}")


def _listed_models(endpoint: Endpoint) -> dict[str, FreeForm]:
    """Return the server's entry for each name that it answers to."""
    models = endpoint.data("models")
    known = {str(entry.get("id")): entry for entry in models}
    known |= {str(alias): entry for entry in models for alias in entry.get("aliases") or []}
    return {name.removesuffix(":latest"): entry for name, entry in known.items()} | known  # Ollama's


def listed(session: Session, _: CheckSettings) -> None:
    """Check that the model is listed, and learn its other names and its context length."""
    known = _listed_models(session.endpoint)
    if not (own := known.get(session.model)):
        raise Fault(f"the model {session.model!r} is not listed; the server has {', '.join(known) or 'none'}")
    root = own.get("root")
    session.names += [name for name, entry in known.items() if entry is own or (root and entry.get("root") == root)]
    session.context = session.context or own.get("max_model_len") or (own.get("meta") or {}).get("n_ctx") or 0


def answer(session: Session, _: CheckSettings, stream: bool = False) -> None:
    if session.task == "chat":
        session.expect(QUESTION, "Paris", stream=stream)
    elif not any(mark.isalnum() for mark in session.send("The capital of France is", 8, stream=stream).content):
        raise Fault("the completion has no words")


class _Timing(NamedTuple):
    ttft_ms: int
    # 0 if the reply came in one piece.
    tok_s: float
    # What is wrong with the GPU's clock, if anything.
    clock: str


def _time_a_stream(session: Session) -> _Timing:
    clocks: list[str] = []
    read_clock = session.read_clock or str
    # A GPU that is stuck in a low-power state looks normal until it has work.
    sampler = threading.Timer(0.3, lambda: clocks.append(read_clock()))
    sampler.start()
    try:
        reply = session.send("Count from 1 to 40, with commas between the numbers.", 64, stream=True)
    finally:
        sampler.cancel()
        sampler.join()
    if not reply.arrivals:
        raise Fault("the stream had no tokens")
    seconds = reply.arrivals[-1] - reply.arrivals[0]
    tokens = reply.usage.get("completion_tokens") or len(reply.arrivals)
    rate = round((tokens - 1) / seconds, 1) if seconds else 0
    return _Timing(round(reply.arrivals[0] * 1000), rate, "".join(clocks))


def speed(session: Session, settings: CheckSettings) -> None:
    """Compare one stream's rate with the last good release's, and look at the GPU's clock meanwhile."""
    best, before = _time_a_stream(session), session.last_good_tok_s
    for _ in range(3):  # other requests, or a cold start, can slow one stream
        if best.tok_s < before * WARN_BELOW:
            best = max(best, _time_a_stream(session), key=lambda timing: timing.tok_s)
    clock = best.clock
    session.figures = Speed(ttft_ms=best.ttft_ms, tok_s=best.tok_s)
    slower = f"{best.tok_s} tokens a second, against {before} for the last good release"
    if 0 < best.tok_s < before * settings.get("min_ratio", FAIL_BELOW):
        if session.is_shared():
            raise Doubt(f"{slower}, but other requests were running")
        raise Fault(f"too slow: {slower}. {clock or 'If that is expected, set checks: {speed: warn}'}")
    if clock or 0 < best.tok_s < before * WARN_BELOW:
        raise Doubt(clock or slower)
    if not best.tok_s:
        raise Doubt("the reply came in one piece, so its speed could not be measured")


def _is_json_object(reply: Reply) -> bool:
    try:
        return isinstance(json.loads(reply.content), dict)
    except ValueError:
        return False


def json_mode(session: Session, _: CheckSettings) -> None:
    prompt = 'Reply with a JSON object that has one key, "capital", whose value is the capital of France.'
    broken = ""
    for failures in range(JSON_TRIES):
        reply = session.ask(prompt, _is_json_object, response_format={"type": "json_object"})
        if _is_json_object(reply) and failures:
            raise Doubt(f"JSON mode gave a JSON object only at try {failures + 1}, after {broken}")
        if _is_json_object(reply):
            return
        if reply.finish == "length" and reply.content.lstrip().startswith("{"):
            raise Doubt("the model ran out of tokens inside its JSON")
        broken = repr(reply.content.strip()[:120])
    raise Fault(f"JSON mode gave no JSON object: {broken}")


def _tool(name: str) -> FreeForm:
    code = {"type": "string", "description": "The code of the record, exactly as the user gave it."}
    parameters = {"type": "object", "properties": {"code": code}, "required": ["code"]}
    description = f"Runs the operation {name} on one record of the warehouse and returns that record's status."
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def tools(session: Session, _: CheckSettings) -> None:
    """Check tool calls over several steps: faults of the prefix cache need a long prefix that repeats."""
    things = ("order", "invoice", "parcel", "pallet", "supplier", "customer", "refund", "ticket")
    names = [f"{verb}_{thing}" for verb in ("find", "open", "close", "audit") for thing in things]
    names = names[: max(4, session.context // 250)] if session.context else names
    for stream in (False, True):
        messages: list[FreeForm] = []
        for step in range(1, 5):
            name, code = names[step * 7 % len(names)], f"K{step * 137}"
            messages.append({"role": "user", "content": f"Call {name} with the code {code}."})
            reply = session.ask(messages, tools=[_tool(name) for name in names], stream=stream)
            where = f"step {step}, {'streamed' if stream else 'not streamed'}"
            if not reply.calls:
                raise Fault(f"no tool call at {where}; the content was {reply.content.strip()[:120]!r}")
            call = next(iter(reply.calls.values()))
            try:
                right = call["name"] == name and json.loads(call["arguments"]) == {"code": code}
            except ValueError:
                right = False
            if not right:
                raise Fault(f"wrong tool call at {where}: {call['name']}({call['arguments'][:120]})")
            function = {"name": name, "arguments": call["arguments"]}
            messages += [
                {"role": "assistant", "tool_calls": [{"id": call["id"], "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": call["id"], "content": '{"status": "done"}'},
                {"role": "assistant", "content": "Done."},
            ]


def embeddings(session: Session, _: CheckSettings) -> None:
    texts = ["The cat sat on the mat.", "A cat sits on that mat.", "Quarterly bond yields rose."]
    entries = session.endpoint.data("embeddings", {"model": session.model, "input": texts})
    try:
        cat, twin, other = ([float(value) for value in entry["embedding"]] for entry in entries)
        near, far = (
            sum(a * b for a, b in zip(cat, vector, strict=True)) / math.hypot(*cat) / math.hypot(*vector)
            for vector in (twin, other)
        )
    except (ValueError, TypeError, KeyError, ZeroDivisionError):
        raise Fault("three texts did not give three vectors of one length") from None
    if not near > far + 0.01:
        raise Fault(f"like texts are no closer than unlike ones (cosine {near:.2f} against {far:.2f})")


def rerank(session: Session, _: CheckSettings) -> None:
    """Check that the one document which answers comes first. It stands in the middle, so that no fixed order passes."""
    documents = ["Bond yields rose sharply.", "The capital of France is Paris.", "A cat sat on that mat."]
    reply = session.endpoint.document("rerank", {"model": session.model, "query": QUESTION, "documents": documents})
    try:
        scores = {int(each["index"]): float(each["relevance_score"]) for each in reply["results"]}
        is_first = scores[1] > max(scores[0], scores[2])
    except (ValueError, TypeError, KeyError):
        raise Fault("three documents did not get three scores") from None
    if not is_first:
        raise Fault(f"the second document answers the query, and is not ranked first: {sorted(scores.items())}")


def transcription(session: Session, _: CheckSettings) -> None:
    heard = str(session.endpoint.document("audio/transcriptions", Form(session.model, speech.wave())).get("text", ""))
    # The voice is synthetic, and a small model may mishear one word of it.
    if sum(word in heard.casefold() for word in ("capital", "france", "paris")) < 2:
        raise Fault(f"it heard {heard.strip()[:120]!r} in a recording of {speech.SENTENCE!r}")


def loras(session: Session, _: CheckSettings) -> None:
    """Check that each adapter is listed, and answers as itself, with no garbage. What it says is its own affair."""
    for name in session.loras:
        adapted = Session(session.endpoint, name, session.task, context=session.context)
        listed(adapted, {})
        adapted.names = []
        reply = adapted.send(QUESTION, 32)
        if not any(mark.isalnum() for mark in reply.content + reply.reasoning):
            raise Fault(f"the adapter {name} answers with no words")


def image(session: Session, _: CheckSettings) -> None:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, pixels = struct.pack(">IIBBBBB", 128, 128, 8, 2, 0, 0, 0), (b"\0" + b"\xff\0\0" * 128) * 128
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(pixels)) + chunk(b"IEND", b"")
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(png).decode()}"}}
    question = {"type": "text", "text": "What colour is this image? Answer with one word."}
    session.expect([{"role": "user", "content": [picture, question]}], "red")


def context(session: Session, _: CheckSettings) -> None:
    if not session.context:
        raise Doubt("the server does not state its context length, so it was not probed")

    def prompt(lines: int) -> str:
        filler = " ".join(f"Shelf {number % 900 + 100} holds spare parts." for number in range(lines))
        return f"The code word is marigold. {filler}\nWhat is the code word?"

    few, more = (session.send(prompt(lines), 1).usage.get("prompt_tokens", 0) for lines in (5, 15))
    if more <= few:
        raise Doubt("the server does not count prompt tokens, so its context was not probed")
    room = session.context * 0.95 - min(LONG, session.context // 2) - few
    session.expect(prompt(int(room / (more - few) * 10)), "marigold")


def on_gpu(session: Session, _: CheckSettings) -> None:
    """Check that Ollama uses the GPU: it goes on with the CPU when it finds none, or too small a one."""
    try:
        loaded = json.loads(session.endpoint.text("/api/ps"))["models"][0]
        share = loaded.get("size_vram", 0) / loaded["size"]
    except (ValueError, LookupError, TypeError, ZeroDivisionError):
        raise Fault("Ollama has no model loaded") from None
    if share < 0.995:
        fix = "Lower env.OLLAMA_CONTEXT_LENGTH" if share else "Its log says why"
        raise Fault(f"Ollama runs {1 - share:.0%} of the model on the CPU. {fix}; or set checks: {{on_gpu: warn}}")


def custom(session: Session, settings: CheckSettings) -> None:
    session.expect(settings["prompt"], settings["expect"])


CHECKS: dict[str, Callable[[Session, CheckSettings], None]] = {
    "listed": listed,
    "on_gpu": on_gpu,
    "answer": answer,
    "stream": lambda session, settings: answer(session, settings, stream=True),
    "speed": speed,
    "json": json_mode,
    "tools": tools,
    "embeddings": embeddings,
    "rerank": rerank,
    "transcription": transcription,
    "loras": loras,
    "image": image,
    "context": context,
}


def _run(name: str, session: Session, settings: CheckSettings) -> CheckResult:
    try:
        CHECKS.get(name, custom)(session, settings)
    except Doubt as doubt:
        return CheckResult(name=name, status=Verdict.WARN, detail=str(doubt))
    except Fault as fault:
        detail = ". ".join(filter(None, [str(fault), settings.get("advice")]))
        return CheckResult(name=name, status=Verdict(settings.get("level", Verdict.FAIL)), detail=detail)
    return CheckResult(name=name, status=Verdict.PASS, detail="")


def planned(task: str, chosen: dict[str, CheckSettings]) -> dict[str, CheckSettings]:
    """Return a task's checks as `chosen` amends them, in their order: the built-in ones first."""
    settings = {name: CheckSettings() for name in BY_DEFAULT[task]} | chosen
    order = [*(name for name in CHECKS if name in settings), *sorted(set(settings) - set(CHECKS))]
    return {name: settings[name] for name in order}


def verify(session: Session, chosen: dict[str, CheckSettings]) -> list[CheckResult]:
    """Run the planned checks that are not off, up to the first that fails."""
    results = []
    for name, settings in planned(session.task, chosen).items():
        if settings.get("level") == "off":
            continue
        results.append(_run(name, session, settings))
        if results[-1]["status"] == Verdict.FAIL:
            break
    return results
