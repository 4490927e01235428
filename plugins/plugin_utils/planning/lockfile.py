"""sparkfleet.lock: the digests, commits and bundled settings that a fleet runs. See docs/formats.md."""

import os
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field, ValidationError

from ..findings import BadInput
from ..reading import parse_yaml, read_text
from .schema import Geometry, Strict

NAME = "sparkfleet.lock"
# Format 1 lacks only the models' geometry.
FORMAT = 2
MAX_BYTES = 16 << 20
MARK = "#| "
HEADER = """\
# Written by sparkfleet. Commit it; `sparkfleet upgrade` moves its pins.
# The YAML stands behind comment marks, so that Ansible finds no hosts here when it reads this folder.
"""


def _stays_inside(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")):
        raise ValueError("leaves the model's folder")
    return path


class ImagePin(Strict):
    digest: str = Field(pattern=r"^sha256:[0-9a-f]{64}$")
    size: int
    created: str = ""
    cuda: str = ""


class FilePin(Strict):
    path: Annotated[str, AfterValidator(_stays_inside)]
    size: int = Field(ge=0)
    hash: str = Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")


class ModelPin(Strict):
    commit: str = Field(pattern=r"^[0-9a-f]{40}$")
    files: list[FilePin]
    geometry: Geometry | None = None


class Lock(Strict):
    images: dict[str, dict[str, ImagePin]] = Field(default_factory=dict)
    models: dict[str, ModelPin] = Field(default_factory=dict)
    recipes: dict[str, dict[str, Any]] = Field(default_factory=dict)
    engines: dict[str, dict[str, Any]] = Field(default_factory=dict)

    def text(self) -> str:
        sections = self.model_dump(exclude_none=True)
        document = {"format": FORMAT} | {key: dict(sorted(each.items())) for key, each in sections.items()}
        body = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=1000)
        return HEADER + "".join(f"{MARK}{line}\n" for line in body.splitlines())


def load(folder: Path) -> Lock:
    path = folder / NAME
    if not path.exists():
        return Lock()
    fix = "Restore it from Git, or delete it to pin everything afresh."
    lines = read_text(path, MAX_BYTES).split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.startswith("#"):
            raise BadInput(f"{path} has a stray line {number}, perhaps from a merge. {fix}")
    try:
        document = parse_yaml(
            "\n".join(line[len(MARK) :] if line.startswith(MARK) else "" for line in lines), str(path)
        )
    except BadInput as error:
        raise BadInput(f"{error} {fix}") from None
    stated = document.pop("format", 1) if isinstance(document, dict) else 1
    if stated not in range(1, FORMAT + 1):
        raise BadInput(f"{path} has format {stated}, and this sparkfleet reads up to {FORMAT}. Upgrade sparkfleet.")
    try:
        return Lock.model_validate(document)
    except ValidationError as errors:
        where = ".".join(map(str, errors.errors()[0]["loc"])) or "its start"
        raise BadInput(f"{path} is damaged at {where}. {fix}") from None


def save(folder: Path, text: str) -> None:
    partial = folder / f".{NAME}.{os.getpid()}"
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(folder / NAME)
    except OSError as error:
        raise BadInput(
            f"cannot write {folder / NAME}: {error.strerror}. Keep the inventory in a folder of yours."
        ) from None
