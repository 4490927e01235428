"""Describes one start of a server, whatever kind of file it was found in."""

from dataclasses import dataclass, field

from . import holes


@dataclass
class Launch:
    engine: str = ""
    # What follows `vllm serve` or its like.
    words: list[str] = field(default_factory=list)
    image: str = ""
    env: dict[str, str] = field(default_factory=dict)
    # Each path in the container, with the host's.
    volumes: dict[str, str] = field(default_factory=dict)
    # Each port in the container, with the host's.
    ports: dict[str, str] = field(default_factory=dict)
    gpus: str = ""
    in_container: bool = False
    nodes: int = 1
    revision: str = ""
    # The server's working folder.
    folder: str = holes.PWD
    # True if the file itself builds the image.
    is_built: bool = False
    # The folders of its mods.
    patches: list[str] = field(default_factory=list)
    # What clients ask for, if the file says so apart from the command.
    names: list[str] = field(default_factory=list)
    # Whether a request starts it, and after how many idle minutes it stops; 0 for never.
    on_demand: bool = False
    idle_minutes: float = 0

    def add_volume(self, text: str) -> None:
        source, _, target = text.partition(":")
        if target:
            self.volumes[target.partition(":")[0].rstrip("/")] = source.rstrip("/") or source

    def add_port(self, text: str) -> None:
        parts = text.partition("/")[0].split(":")
        if len(parts) > 1:
            self.ports[parts[-1]] = parts[-2]

    def add_variable(self, text: str, outer: dict[str, str]) -> None:
        """Takes NAME=VALUE, or a NAME whose value comes from the outer environment."""
        name, has_value, value = text.partition("=")
        self.env[name] = value if has_value else outer.get(name, holes.absent(name))
