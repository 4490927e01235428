"""Reads the files that an imported file names, such as a Compose file's `.env`."""

import posixpath
from pathlib import Path

from ..reading import read_text
from . import holes
from .bash.machine import World, resolved
from .limits import OverLimit

MAX_FILES = 50


class Neighbours:
    def __init__(self, world: World, folder: Path | None) -> None:
        """Takes the imported file's folder, or None if the text was pasted."""
        self.world, self.folder = world, folder
        self._read: dict[str, str] = {}

    def text(self, name: str) -> str | None:
        """Gives a file that a script has written or that lies near the imported one. A whole path is the host's."""
        if (written := self.world.files.get(resolved(holes.PWD, name))) is not None:
            return self.world.budget.made(written)
        name = posixpath.normpath(name)
        if self.folder is None or name.startswith(("/", "~")) or holes.has_hole(name):
            return None
        if name not in self._read:
            if not posixpath.isfile(self.folder / name):
                return None
            if len(self._read) == MAX_FILES:
                raise OverLimit(f"it goes beyond the limit of {MAX_FILES} other files.")
            self._read[name] = holes.cleaned(read_text(self.folder / name))
            self.world.budget.allow(len(self._read[name]))
            self.world.notes.append(f"{name} is read too, from the folder of the imported file.")
        return self.world.budget.made(self._read[name])
