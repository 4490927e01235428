"""The scripted engine for coding agents: it has them read a file with their shell tool, and then tells its word.

On a lab host: cd /opt && python3 -m lab.agent_engine --port PORT --alias NAME
"""

import json
import re
import sys
from typing import Any

from . import fake_engine

COMMAND = "cat word.txt"
# Each agent's shell tool, with its arguments.
SHELLS = {
    "Bash": {"command": COMMAND},
    "bash": {"command": COMMAND, "description": "Reads the word"},
    "exec_command": {"cmd": COMMAND},
}
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 10
fake_engine.CONTEXT = 131072


class Handler(fake_engine.Handler):
    def turn(self, request: dict[str, Any]) -> tuple[str, str]:
        """Return the tool to call, or else what to say."""
        if word := re.search(r"the word is (\w+)", self.body.decode()):
            return "", f"The file says {word[1]}."
        names = [each.get("function", each).get("name") for each in request.get("tools", [])]
        return next(((name, "") for name in SHELLS if name in names), ("", "Nothing to do."))

    def named_event(self, kind: str, **fields: Any) -> None:
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def as_message(self, tool: str, text: str) -> None:
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 0}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "model": self.server.names[0]}
        self.named_event("message_start", message={**message, "usage": usage})
        block: dict[str, Any] = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": text}
        if tool:
            block = {"type": "tool_use", "id": "call_1", "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(SHELLS[tool])}
        self.named_event("content_block_start", index=0, content_block=block)
        self.named_event("content_block_delta", index=0, delta=delta)
        self.named_event("content_block_stop", index=0)
        ending = {"stop_reason": "tool_use" if tool else "end_turn"}
        self.named_event("message_delta", delta=ending, usage={"output_tokens": OUTPUT_TOKENS})
        self.named_event("message_stop")

    def as_response(self, tool: str, text: str) -> None:
        item: dict[str, Any] = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }
        if tool:
            item = {"type": "function_call", "call_id": "call_1", "name": tool, "arguments": json.dumps(SHELLS[tool])}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = sum(usage.values())
        self.named_event("response.created", response={"id": "resp_1"})
        self.named_event("response.output_item.done", output_index=0, item={"id": "item_1", **item})
        self.named_event("response.completed", response={"id": "resp_1", "usage": usage})

    def deltas(self, request: dict[str, Any]) -> Any:
        tool, text = self.turn(request)
        if tool:
            function = {"name": tool, "arguments": json.dumps(SHELLS[tool])}
            return [
                ({"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}, "tool_calls")
            ]
        return [({"content": text}, None), ({}, "stop")] if request.get("tools") else super().deltas(request)

    def complete(self, request: dict[str, Any]) -> None:
        dialect = {"/v1/messages": self.as_message, "/v1/responses": self.as_response}.get(self.path)
        if not dialect:
            return super().complete(request)
        self.reply(200, "", "text/event-stream")
        return dialect(*self.turn(request))


if __name__ == "__main__":
    engine = fake_engine.Engine(fake_engine.parse(sys.argv[1:]))
    engine.RequestHandlerClass = Handler
    engine.serve_forever()
