"""A server whose timing is known: python timed_engine.py FIRST_MS PIECE_MS TOKENS_IN_A_PIECE. It prints its port."""

import asyncio
import json
import re
import sys
import time
from typing import Any

FIRST, PIECE, TOKENS = float(sys.argv[1]) / 1000, float(sys.argv[2]) / 1000, int(sys.argv[3])


def chunk(document: Any) -> bytes:
    data = f"data: {document if isinstance(document, str) else json.dumps(document)}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(data), data)


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    if not (length := re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))):
        writer.write(b"HTTP/1.1 404 \r\ncontent-length: 0\r\n\r\n")
        return writer.close()
    pieces, began = json.loads(await reader.readexactly(int(length[1])))["max_tokens"] // TOKENS, time.monotonic()
    writer.write(b"HTTP/1.1 200 \r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
    texts = [chunk({"choices": [{"delta": {field: "word " * TOKENS}}]}) for field in ("reasoning", "content")]
    for number in range(pieces):
        await asyncio.sleep(began + FIRST + number * PIECE - time.monotonic())
        writer.write(texts[number >= pieces / 2])
    end = {"choices": [{"delta": {}, "finish_reason": "length"}], "usage": {"completion_tokens": pieces * TOKENS}}
    writer.write(chunk(end) + chunk("[DONE]") + b"0\r\n\r\n")
    return writer.close()


async def main() -> None:
    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
