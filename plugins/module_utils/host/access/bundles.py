"""A bundle is the set of files that configures one service, with a record of what was written. See docs/formats.md."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ..base import records, system

CONFIG = Path("/etc/sparkfleet")
RECORDS = paths.STATE / "published"


class Bundle:
    def __init__(self, name: str, user: str) -> None:
        self.name, self.user = name, user
        self.folder, self.record = CONFIG / name, RECORDS / f"{name}.json"
        self.unit = f"sparkfleet-{name}.service"

    def account(self) -> tuple[int, int]:
        if found := system.account(self.user):
            return found
        raise HostError(f"the user {self.user} does not exist. Run site.yml with no tags.")

    def make_folder(self) -> None:
        system.make_folder(CONFIG)
        system.make_folder(self.folder, 0o750, self.account()[1])

    def status(self) -> Doc:
        """Without the hashes, from which a weak secret could be guessed."""
        record = records.load(self.record)
        intact = all(system.sha256(self.folder / name) == digest for name, digest in record.pop("files", {}).items())
        return {"version": "", "proven": False, "summary": "", "peers": {}, **record, "intact": intact}

    def differing(self, files: dict[str, str]) -> set[str]:
        """Also from the record: a file that an interrupted run wrote has not been taken up yet."""
        recorded = records.load(self.record).get("files", {})
        return {
            name
            for name, digest in _hashes(files).items()
            if digest != recorded.get(name) or digest != system.sha256(self.folder / name)
        }

    def write(self, name: str, text: str) -> None:
        system.write(self.folder / name, text, 0o440, (0, self.account()[1]))

    @contextmanager
    def trying(self, files: dict[str, str]) -> Iterator[None]:
        """Write the files, and put back what was there if the service refuses them."""
        self.make_folder()
        before = {name: path.read_text(errors="replace") for name in files if (path := self.folder / name).exists()}
        try:
            for name, text in files.items():
                self.write(name, text)
            yield
        except HostError:
            for name in files:
                self.write(name, before[name]) if name in before else (self.folder / name).unlink(missing_ok=True)
            raise

    def remember(self, request: Doc, files: dict[str, str]) -> None:
        for name in set(records.load(self.record).get("files", {})) - set(files):
            (self.folder / name).unlink(missing_ok=True)
        kept = {key: request[key] for key in ("version", "summary", "peers")}
        system.save(self.record, {"format": records.FORMAT, **kept, "files": _hashes(files), "proven": False})

    def mark_proven(self) -> None:
        system.save(self.record, {**records.load(self.record), "proven": True})


def _hashes(files: dict[str, str]) -> dict[str, str]:
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
