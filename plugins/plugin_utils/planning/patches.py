"""Reads the folders that an entry's `patches` name."""

import base64
import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from ...module_utils.contract.fetching import Patch, PatchFile
from ..findings import BadInput
from ..kit import short_hash, slug

MOST_FILES, MOST_BYTES = 2000, 32 << 20
# What editors, Python and Git leave in a folder. It would start a build on one machine, and not on another.
_LITTER = {".git", "__pycache__", ".DS_Store"}


def _files(folder: Path) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    room = MOST_BYTES
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - _LITTER)
        for path in [Path(place, name) for name in sorted({*names, *folders} - _LITTER)]:
            if path.is_symlink() and (path.is_dir() or not path.resolve().is_relative_to(folder.resolve())):
                raise BadInput(f"patches: {path} is a link to a folder or out of its patch. Put a copy there.")
            if path.is_file():
                room -= path.stat().st_size
                if room < 0 or len(found) == MOST_FILES:
                    raise BadInput(f"patches: {folder} has over {MOST_FILES} files or {MOST_BYTES >> 20} MiB.")
                found[path.relative_to(folder).as_posix()] = path.read_bytes()
    # As an editor on Windows saves it, no shell could run it.
    found["run.sh"] = found["run.sh"].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    return found


@dataclass(frozen=True)
class PatchFolder:
    path: Path
    # Of its name and its files' names and contents.
    hash: str

    def packed(self) -> Patch:
        """Return it as a host gets it. A script is executable whatever its mode, which a copy often loses."""
        files = {
            name: PatchFile(
                content=base64.b64encode(content).decode(),
                is_executable=name.endswith(".sh") or content.startswith((b"#!", b"\x7fELF")),
            )
            for name, content in _files(self.path).items()
        }
        return Patch(name=slug(self.path.name), files=files)


@functools.lru_cache(maxsize=256)
def read(given: str, fleet_folder: Path) -> PatchFolder:
    path = Path(os.path.normpath(fleet_folder / os.path.expanduser(given)))
    path = path.parent if path.name == "run.sh" else path
    # They run as root in the image, so they have to be where a review sees them, and a controller finds them.
    if not path.resolve().is_relative_to(fleet_folder.resolve()):
        raise BadInput(f"patches has {given}, which is outside the fleet folder. Copy it into {fleet_folder}.")
    if not (path / "run.sh").is_file():
        lacks = "has no run.sh" if path.is_dir() else "is no folder"
        raise BadInput(f"patches has {given}, and {path} {lacks}. Copy the patch's folder there, or correct the path.")
    try:
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in _files(path).items()}
    except OSError as error:
        raise BadInput(f"patches: {error.filename} cannot be read: {error.strerror}.") from None
    return PatchFolder(path, short_hash([path.name, hashes], 16))
