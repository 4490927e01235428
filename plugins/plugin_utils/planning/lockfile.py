"""sparkfleet.lock: the digests, commits and bundled settings that a fleet runs. See docs/reference/formats.md."""

from pathlib import Path
from typing import Annotated

import yaml
from pydantic import AfterValidator, Field, ValidationError

from ...module_utils import atomic
from ...module_utils.contract.words import FreeForm
from ..findings import BadInput
from ..reading import parse_yaml, read_text
from .schema import Geometry, Strict

NAME = "sparkfleet.lock"
# Format 2 added a model's geometry, format 3 its one_format, and format 4 its heads and an image's made_of.
FORMAT = 4
MAX_BYTES = 16 << 20
MARK = "#| "
HEADER = """\
# Written by sparkfleet. Commit it; `sparkfleet upgrade` moves its pins.
# The YAML stands behind comment marks, so that Ansible finds no hosts here when it reads this folder.
"""
_FIX = "Restore it from Git, or delete it to pin everything afresh."


def _stays_inside(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")):
        raise ValueError("leaves the model's folder")
    return path


class ImagePin(Strict):
    digest: str = Field(pattern=r"^sha256:[0-9a-f]{64}$")
    size: int
    created: str = ""
    cuda: str = ""
    # Only for an image that the fleet made: a hash of what it was made of.
    made_of: str | None = None


class FilePin(Strict):
    path: Annotated[str, AfterValidator(_stays_inside)]
    size: int = Field(ge=0)
    hash: str = Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")


class ModelPin(Strict):
    commit: str = Field(pattern=r"^[0-9a-f]{40}$")
    files: list[FilePin]
    geometry: Geometry | None = None
    # Set where the weights come in two formats: fetch only that which is loaded. Older pins keep both, and their ids.
    one_format: bool | None = None
    # Its attention heads. They are noted only for a model that spans GPUs, so that other fleets keep the older format.
    heads: int | None = None


class Lock(Strict):
    images: dict[str, dict[str, ImagePin]] = Field(default_factory=dict)
    models: dict[str, ModelPin] = Field(default_factory=dict)
    # Copies of the kit's files, which the catalog validates when it reads them.
    recipes: dict[str, FreeForm] = Field(default_factory=dict)
    engines: dict[str, FreeForm] = Field(default_factory=dict)

    def text(self) -> str:
        """Write the file in the oldest format that holds it, which a controller that is not yet upgraded can read."""
        stated = 3 if any(pin.one_format for pin in self.models.values()) else 2
        has_made = any(pin.made_of for pins in self.images.values() for pin in pins.values())
        if has_made or any(pin.heads for pin in self.models.values()):
            stated = 4
        sections = self.model_dump(exclude_none=True)
        document = {"format": stated} | {key: dict(sorted(each.items())) for key, each in sections.items()}
        body = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=1000)
        return HEADER + "".join(f"{MARK}{line}\n" for line in body.splitlines())


def _document(path: Path) -> object:
    """Parse the YAML behind the comment marks."""
    lines = read_text(path, MAX_BYTES).split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.startswith("#"):
            raise BadInput(f"{path} has a stray line {number}, perhaps from a merge. {_FIX}")
    # Other lines stay, empty, so that an error names the file's own line.
    text = "\n".join(line.removeprefix(MARK) if line.startswith(MARK) else "" for line in lines)
    try:
        return parse_yaml(text, str(path))
    except BadInput as error:
        raise BadInput(f"{error} {_FIX}") from None


def load(folder: Path) -> Lock:
    """Read a fleet's lock file. Without one, nothing is pinned."""
    path = folder / NAME
    if not path.exists():
        return Lock()
    document = _document(path)
    stated = document.pop("format", 1) if isinstance(document, dict) else 1
    if stated not in range(1, FORMAT + 1):
        raise BadInput(f"{path} has format {stated}, and this sparkfleet reads up to {FORMAT}. Upgrade sparkfleet.")
    try:
        return Lock.model_validate(document)
    except ValidationError as errors:
        where = ".".join(map(str, errors.errors()[0]["loc"])) or "its start"
        raise BadInput(f"{path} is damaged at {where}. {_FIX}") from None


def save(folder: Path, text: str) -> None:
    try:
        atomic.replace(folder / NAME, text, mode=0o644)
    except OSError as error:
        raise BadInput(
            f"cannot write {folder / NAME}: {error.strerror}. Keep the inventory in a folder of yours."
        ) from None
