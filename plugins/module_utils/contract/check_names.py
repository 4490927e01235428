"""The built-in checks' names, which the planner needs without the HTTP client that runs them."""

from __future__ import annotations

BY_DEFAULT = {
    "chat": ("listed", "answer", "stream", "speed", "json"),
    "completion": ("listed", "answer", "stream", "speed"),
    "embedding": ("listed", "embeddings"),
    "rerank": ("listed", "rerank"),
    "transcription": ("listed", "transcription"),
}
_ON_REQUEST = ("on_gpu", "tools", "loras", "image", "context")
BUILT_IN = frozenset(_ON_REQUEST).union(*BY_DEFAULT.values())
