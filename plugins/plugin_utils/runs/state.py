"""What a run's tasks tell each other. It holds no secret.

Files in Ansible's own temporary folder, not facts: facts cost a task for each host, and show at -vvv.
"""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import quote, unquote

from ...module_utils.contract.legacy import Doc

# Modes that change nothing for good, and have a report of their own.
MEASURING = ("bench", "tune", "selftest")


class Run:
    """Documents by kind and host: the `request` to inspect with, `facts`, `survey`, `work`, `notes` and `failure`."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder is None:
            from ..ansible_private import playbook_folder

            folder = playbook_folder() / "sparkfleet"
        self.folder = folder

    def _path(self, kind: str, host: str) -> Path:
        return self.folder / kind / f"{quote(host, safe='')}.json"

    def reset(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def put(self, kind: str, host: str, document: Doc) -> None:
        path = self._path(kind, host)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps(document))
        partial.replace(path)

    def get(self, kind: str, host: str) -> Doc:
        path = self._path(kind, host)
        return json.loads(path.read_text()) if path.exists() else {}

    def all(self, kind: str) -> dict[str, Doc]:
        names = sorted(unquote(path.stem) for path in (self.folder / kind).glob("*.json"))
        return {name: self.get(kind, name) for name in names}

    @property
    def fleet(self) -> Doc:
        return self.get("fleet", "fleet")

    def update(self, **changes: object) -> None:
        self.put("fleet", "fleet", {**self.fleet, **changes})

    def fail(self, host: str, message: str, final: bool = False) -> None:
        """Only a host's first failure is kept: later ones follow from it. A `final` one is the release's own fault."""
        if not self.get("failure", host):
            self.put("failure", host, {"message": message, "final": final})

    def note(self, host: str, *notes: str) -> None:
        self.put("notes", host, {"notes": [*self.get("notes", host).get("notes", []), *notes]})

    @property
    def halted(self) -> bool:
        return any((self.folder / "failure").glob("*.json"))
