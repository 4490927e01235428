"""A publication is the set of files that configures one service, with a record of them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from ...contract.access import CONFIG, Home, PublicationRecord, PublicationStatus, PublishRequest
from ...contract.errors import HostError
from ..base import records, system


def _hashes(files: dict[str, str]) -> dict[str, str]:
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}


def all_files(request: PublishRequest) -> dict[str, str]:
    return request["files"] | request.get("secrets", {})


class Publication:
    """One service's files on this host. It reads them by its group or, if they are `private`, as their owner."""

    def __init__(self, home: Home, private: bool = False) -> None:
        self.home, self.private = home, private

    def account(self) -> tuple[int, int]:
        if found := system.account(self.home.user):
            return found
        raise HostError(f"the user {self.home.user} does not exist. Run site.yml with no tags.")

    def make_folder(self) -> None:
        system.make_folder(CONFIG)
        system.make_folder(self.home.folder, 0o750, self.account()[1])

    def _record(self) -> PublicationRecord:
        return cast(PublicationRecord, records.load(self.home.record))

    def _is_on_disk(self, name: str, digest: str) -> bool:
        return system.sha256(self.home.folder / name) == digest

    def status(self) -> PublicationStatus:
        """Describe what was published. The hashes stay here, since a weak secret could be guessed from them."""
        record = self._record()
        return PublicationStatus(
            version=record.get("version", ""),
            summary=record.get("summary", ""),
            peers=record.get("peers") or dict[str, str](),
            proven=record.get("proven", False),
            intact=all(self._is_on_disk(name, digest) for name, digest in record.get("files", {}).items()),
        )

    def differing(self, files: dict[str, str]) -> set[str]:
        """Name the files that differ from the disk or the record. One that a lost run wrote was not taken up."""
        recorded = self._record().get("files", {})
        return {
            name
            for name, digest in _hashes(files).items()
            if digest != recorded.get(name) or not self._is_on_disk(name, digest)
        }

    def write(self, name: str, text: str) -> None:
        user, group = self.account()
        if self.private:
            system.write(self.home.folder / name, text, 0o400, (user, group))
        else:
            system.write(self.home.folder / name, text, 0o440, (0, group))

    @contextmanager
    def trying(self, files: dict[str, str]) -> Iterator[None]:
        """Write the files, and put back what was there if the service refuses them."""
        self.make_folder()
        folder = self.home.folder
        before = {name: (folder / name).read_text(errors="replace") for name in files if (folder / name).exists()}
        try:
            for name, text in files.items():
                self.write(name, text)
            yield
        except HostError:
            for name in files:
                if name in before:
                    self.write(name, before[name])
                else:
                    (folder / name).unlink(missing_ok=True)
            raise

    def remember(self, request: PublishRequest, files: dict[str, str]) -> None:
        """Record these files as published, and remove those of the last publication that are not among them."""
        for name in set(self._record().get("files", {})) - set(files):
            (self.home.folder / name).unlink(missing_ok=True)
        record = PublicationRecord(
            format=records.FORMAT,
            version=request["version"],
            summary=request["summary"],
            peers=request["peers"],
            files=_hashes(files),
            proven=False,
        )
        system.save(self.home.record, record)

    def mark_proven(self) -> None:
        system.save(self.home.record, {**self._record(), "proven": True})
