#!/usr/bin/python3
"""A scripted OpenAI-compatible server, for faults that real engines will not produce on demand.

It takes any engine's command line and ignores flags that it does not know. `--fake-fault NAME`, or FAKE_FAULT in
the environment, picks one of FAULTS.
"""

import argparse
import json
import os
import re
import signal
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

FAULTS = {
    "none": "a good server",
    "no-start": "exits while it loads",
    "never-ready": "loads for ever",
    "dies": "reports healthy, and exits with 0 at the first request",
    "errors": "reports healthy, and answers 500 to every completion",
    "garbage": "every token is !",
    "repeats": "answers, then loops",
    "reasoning-garbage": "loops in the field reasoning",
    "reasoning-content-garbage": "loops in the field reasoning_content",
    "answer-in-reasoning": "the wrong reasoning parser",
    "thinks": "good, after 700 tokens of thought",
    "thinks-for-ever": "sound thought that outlasts any budget",
    "empty": "200 and no content",
    "wrong-answer": "fluent and wrong",
    "wrong-model": "lists the name, and answers as another model",
    "unlisted": "lists another model",
    "stalls": "streams stop in the middle",
    "ends-early": "streams close with no finish",
    "bad-json": "ignores JSON mode",
    "bad-tools": "the third tool call comes as text",
    "bad-streamed-tools": "the same, in streams alone",
    "bad-embeddings": "one vector for every text",
    "ranks-backwards": "the least relevant document first",
    "deaf": "transcribes every recording as nothing",
    "blind": "ignores images",
    "truncates": "drops the start of long prompts",
    "on-cpu": "Ollama with a part of the model on the CPU",
    "slow": "a tenth of the speed",
}
KNOWN = {"France": "The capital of France is Paris .", "Japan": "The capital of Japan is Tokyo ."}
CONTEXT = 4096


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    parser.add_argument("--host", "--bind", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--alias", "--served-model-name", "--model-name", nargs="+", default=["smol"])
    parser.add_argument("--auth-tokens-file")
    parser.add_argument("--config", help="SGLang's, with one line that has the key")
    parser.add_argument("--help", action="store_true")
    parser.add_argument("--list-devices", action="store_true")
    parser.add_argument("--fake-fault", choices=FAULTS, default=os.environ.get("FAKE_FAULT", "none"))
    parser.add_argument("--fake-start-seconds", type=float, default=0)
    parser.add_argument("--fake-stop-seconds", type=float, default=0)
    parser.add_argument("--fake-token-ms", type=float, default=os.environ.get("FAKE_TOKEN_MS", 4))
    parser.add_argument("--headless", action="store_true")
    parser.add_argument("--fake-kv-gib", help="the cache's size to log, as vLLM does")
    parser.add_argument("--fake-slots", type=int, default=1)
    # So long after its start it exits with 0, or takes on the sour fault.
    parser.add_argument("--fake-life-seconds", type=float, default=os.environ.get("FAKE_LIFE_SECONDS", 0))
    parser.add_argument("--fake-sour-seconds", type=float, default=os.environ.get("FAKE_SOUR_SECONDS", 0))
    parser.add_argument("--fake-sour-fault", choices=FAULTS, default=os.environ.get("FAKE_SOUR_FAULT", "errors"))
    options, others = parser.parse_known_args(argv)
    if "--no-mmap" in others:
        sys.exit("error: invalid argument: --no-mmap")
    return options


class Engine(ThreadingHTTPServer):
    request_queue_size = 2048

    def __init__(self, options: argparse.Namespace, key: str = "") -> None:
        super().__init__((options.host, options.port), Handler)
        self.fault = options.fake_fault
        self.names = ",".join(options.alias).split(",")
        self.key = key
        self.pause = options.fake_token_ms / 1000 * (10 if self.fault == "slow" else 1)
        self.ready_at = time.monotonic() + (1e9 if self.fault == "never-ready" else options.fake_start_seconds)
        self.slot = threading.Semaphore(options.fake_slots)
        self.tokens = self.requests = 0
        if options.fake_sour_seconds:
            souring = threading.Timer(options.fake_sour_seconds, setattr, (self, "fault", options.fake_sour_fault))
            souring.daemon = True
            souring.start()

    def handle_error(self, *_: Any) -> None:
        """Clients hang up on a faulty server."""

    def answer(self, request: dict[str, Any]) -> str:
        prompt = json.dumps(request.get("messages") or request.get("prompt"))
        scripted = {"garbage": "! " * 600, "empty": "", "wrong-answer": "That would be Lyon , of course ."}
        if self.fault in scripted:
            return scripted[self.fault]
        if request.get("response_format"):
            return "Sure , here it is" if self.fault == "bad-json" else '{"capital": "Paris"}'
        if "image_url" in prompt:
            return "I see nothing" if self.fault == "blind" else "Red"
        if request.get("ignore_eos"):
            return " ".join(map(str, range(request["max_tokens"] + 1)))
        return self.recall(prompt)

    def recall(self, prompt: str) -> str:
        if word := re.search(r"code word is (\w+)", prompt[-2000:] if self.fault == "truncates" else prompt):
            return word[1]
        known = next((text for country, text in KNOWN.items() if country in prompt), None)
        text = known or " ".join(map(str, range(1, 9000 if "for ever" in prompt else 41)))
        return text + (" a" * 600 if self.fault == "repeats" else "")

    def pieces(self, request: dict[str, Any]) -> Iterator[tuple[str, str]]:
        """Each token of the reply, with its field."""
        thoughts = {"thinks": 700, "thinks-for-ever": 10**6}.get(self.fault, 0)
        yield from (("reasoning", f"step{number} ") for number in range(thoughts))
        if self.fault.startswith("reasoning-"):
            field = self.fault.removesuffix("-garbage").replace("-", "_")
            yield from ((field, "Let me think. " if number == 0 else "!") for number in range(10**6))
        field = "reasoning" if self.fault == "answer-in-reasoning" else "content"
        yield from ((field, word + " ") for word in self.answer(request).split())

    def tool_call(self, request: dict[str, Any]) -> dict[str, Any]:
        step = sum(message["role"] == "user" for message in request["messages"])
        asked = re.findall(r"Call (\w+) with the code (\w+)", request["messages"][-1]["content"])
        name, code = asked[0] if asked else ("unknown", "")
        if step >= 3 and (self.fault == "bad-tools" or (self.fault == "bad-streamed-tools" and request.get("stream"))):
            return {"content": f"<function={name}><parameter=code>"}
        function = {"name": name, "arguments": json.dumps({"code": code})}
        return {"tool_calls": [{"index": 0, "id": f"call{step}", "type": "function", "function": function}]}


class Handler(BaseHTTPRequestHandler):
    server: Engine
    body = b""
    disable_nagle_algorithm = True
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: Any) -> None:
        pass

    def reply(self, status: int, body: Any, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("X-Replica", f"{os.uname().nodename}:{self.server.server_port}")
        self.send_header("X-Received", f"{self.path} {zlib.crc32(self.body)}")
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_header(
            *(("Connection", "close") if kind == "text/event-stream" else ("Content-Length", str(len(data))))
        )
        self.end_headers()
        self.wfile.write(data)

    def refused(self) -> bool:
        if time.monotonic() < self.server.ready_at:
            self.reply(503, {"error": {"message": "Loading model"}})
        elif (
            self.server.key and self.path != "/health" and self.headers["Authorization"] != f"Bearer {self.server.key}"
        ):
            self.reply(401, {"error": {"message": "Invalid API key"}})
        else:
            return False
        return True

    def do_GET(self) -> None:
        engine = self.server
        if self.refused():
            return
        if self.path == "/metrics":
            text = f"vllm:generation_tokens_total {engine.tokens}\nvllm:num_requests_running {engine.requests}\n"
            return self.reply(200, text, "text/plain")
        if self.path == "/api/ps":
            return self.reply(200, {"models": [{"size": 100, "size_vram": 70 if engine.fault == "on-cpu" else 100}]})
        names = ["other"] if engine.fault == "unlisted" else engine.names
        self.reply(200, {"data": [{"id": name, "object": "model", "max_model_len": CONTEXT} for name in names]})

    def do_POST(self) -> None:
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.refused():
            return
        if self.headers.get_content_maintype() == "multipart":
            return self.transcribe()
        request = json.loads(self.body)
        if self.server.fault == "errors":
            return self.reply(500, {"error": {"message": "EngineCore encountered an issue."}})
        if self.server.fault == "dies":
            print("RuntimeError: CUDA error: an illegal memory access was encountered", flush=True)
            print("EngineDeadError: EngineCore encountered an issue.", flush=True)
            os._exit(0)
        if self.path.endswith("/embeddings"):
            texts = ["cat"] * len(request["input"]) if self.server.fault == "bad-embeddings" else request["input"]
            vectors = [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]
            return self.reply(200, {"data": [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)]})
        if self.path.endswith("/rerank") and "documents" in request:
            return self.rerank(request["query"], request["documents"])
        self.server.requests += 1
        try:
            with self.server.slot:
                self.complete(request)
        finally:
            self.server.requests -= 1

    def rerank(self, query: str, documents: list[str]) -> None:
        sign, words = -1 if self.server.fault == "ranks-backwards" else 1, set(re.findall(r"\w+", query.lower()))
        scores = [sign * len(words & set(re.findall(r"\w+", each.lower()))) for each in documents]
        results = [{"index": at, "relevance_score": score} for at, score in enumerate(scores)]
        self.reply(200, {"results": results, "usage": {"total_tokens": len(words)}})

    def transcribe(self) -> None:
        """Hear the one sentence that it knows in any recording."""
        self.reply(200, {"text": "" if self.server.fault == "deaf" else " The capital of France is Paris."})

    def deltas(self, request: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str | None]]:
        if request.get("tools"):
            call = self.server.tool_call(request)
            yield call, "tool_calls" if "tool_calls" in call else "stop"
            return
        for number, (field, text) in enumerate(self.server.pieces(request)):
            if number == request.get("max_tokens"):
                yield {}, "length"
                return
            time.sleep(self.server.pause if field == "content" else 0)
            self.server.tokens += 1
            yield {field: text}, None
        yield {}, "stop"

    def complete(self, request: dict[str, Any]) -> None:
        fault, streamed = self.server.fault, request.get("stream")
        model = "other" if fault == "wrong-model" else self.server.names[0]
        if streamed:
            self.reply(200, "", "text/event-stream")
        message: dict[str, Any] = {"role": "assistant"}
        count, finish = 0, None
        for count, (delta, finish) in enumerate(self.deltas(request)):
            for field, value in delta.items():
                message[field] = message[field] + value if field in message else value
            if streamed and count == 3 and fault in ("stalls", "ends-early"):
                return time.sleep(60 if fault == "stalls" else 0)
            if streamed:
                self.event({"model": model, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
        usage = {"completion_tokens": count, "prompt_tokens": self.prompt_tokens(request)}
        if not streamed:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return self.reply(200, {"model": model, "choices": [choice], "usage": usage})
        if (request.get("stream_options") or {}).get("include_usage"):
            self.event({"model": model, "choices": [], "usage": usage})
        self.wfile.write(b"data: [DONE]\n\n")

    def prompt_tokens(self, request: dict[str, Any]) -> int:
        return len(json.dumps(request.get("messages") or request.get("prompt") or request.get("input")).split())

    def event(self, document: dict[str, Any]) -> None:
        self.wfile.write(f"data: {json.dumps(document)}\n\n".encode())


def main() -> None:
    options = parse(sys.argv[1:])
    if options.help:
        return
    if options.list_devices:
        print("Available devices:")
        if Path("/dev/nvidiactl").exists():
            print("  CUDA0: the lab's stand-in (32768 MiB, 32768 MiB free)")
        return
    print("argv:", json.dumps(sys.argv[1:]), flush=True)
    if options.fake_fault == "no-start":
        print("ValueError: No available memory for the cache blocks.", flush=True)
        sys.exit("RuntimeError: Engine core initialization failed. See root cause above.")

    def leave(*_: Any) -> None:
        time.sleep(options.fake_stop_seconds)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    if options.fake_life_seconds:
        threading.Timer(options.fake_life_seconds, leave).start()
    if options.fake_kv_gib:
        print(f"Available KV cache memory: {options.fake_kv_gib} GiB", flush=True)
    while options.headless:
        time.sleep(1)
    key = os.environ.get("LLAMA_API_KEY") or os.environ.get("VLLM_API_KEY", "")
    if options.config:
        key = Path(options.config).read_text().removeprefix("api-key:").strip(' "\n')
    Engine(
        options, Path(options.auth_tokens_file).read_text().strip() if options.auth_tokens_file else key
    ).serve_forever()


if __name__ == "__main__":
    main()
