"""Parses the names of images."""

import re
from dataclasses import dataclass

from ..findings import BadInput

_IMAGE = re.compile(
    r"(?:(?P<registry>localhost|[\w-]+(?:\.[\w-]+)+(?::\d+)?|[\w-]+:\d+)/)?"
    r"(?P<path>[a-z0-9]+(?:[._/-]+[a-z0-9]+)*)(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)


@dataclass(frozen=True)
class Image:
    registry: str
    path: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> "Image":
        if not (match := _IMAGE.fullmatch(text)):
            raise BadInput(f"image {text!r} is not an image's name. Write it like vllm/vllm-openai:nightly.")
        registry = "docker.io" if match["registry"] in (None, "index.docker.io") else match["registry"]
        path = f"library/{match['path']}" if registry == "docker.io" and "/" not in match["path"] else match["path"]
        return cls(registry, path, match["tag"] or "latest", match["digest"] or "")

    @property
    def key(self) -> str:
        """Its name in the lock file."""
        if not self.path:
            return ""
        name = self.path if self.registry == "docker.io" else f"{self.registry}/{self.path}"
        return f"{name}@{self.digest}" if self.digest else f"{name}:{self.tag}"

    def through(self, mirror: str) -> "Image":
        registry, _, prefix = re.sub(r"^https?://", "", mirror).strip("/").partition("/")
        return Image(registry, f"{prefix}/{self.path}".lstrip("/"), self.tag, self.digest)


NO_IMAGE = Image("", "", "", "")
