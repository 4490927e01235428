"""What a role has to do on one host. Its tasks get this as `ROLE_steps`."""

from typing import TypedDict


class File(TypedDict):
    path: str
    content: str


class _EveryRepository(TypedDict):
    # Of sparkfleet's entry, which is removed if the host has one of its own.
    path: str
    add: bool


class Repository(_EveryRepository, total=False):
    content: str
    key: str
    key_url: str


class Steps(TypedDict, total=False):
    """The steps that the role `common` applies. A role with others of its own derives from this."""

    # What is wrong, where the record's `means` would be too vague.
    why: str
    # Whether the steps interrupt the host's servers. Such hosts take turns.
    disrupts: bool
    # packages.yml
    packages: list[str]
    repository: Repository
    pin: str
    conflicts: list[str]
    recommends: bool
    environment: dict[str, str]
    # users.yml
    users: list[str]
    # remove.yml
    stop: list[str]
    remove: list[str]
    end_tunnels: bool
    # files.yml
    files: list[File]
    # For the role's own tasks: units to enable, and units to enable and restart.
    enable: list[str]
    restart: list[str]


def combine(*parts: Steps | None) -> Steps:
    """Join the steps for several units into one."""
    whole = Steps()
    for part in filter(None, parts):
        earlier = whole.copy()
        whole.update(part)
        for key in ("packages", "users", "stop", "remove", "enable", "restart"):
            if key in earlier and key in part:
                whole[key] = earlier[key] + part[key]
        if "files" in earlier and "files" in part:
            whole["files"] = earlier["files"] + part["files"]
    return whole
