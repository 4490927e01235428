"""The controller's clone of the fleet repository."""

import os
import socket
import tempfile
from pathlib import Path

from ...module_utils.contract.errors import HostError
from ...module_utils.host.base import system
from . import places


class Repository:
    def __init__(self, home: Path, url: str, branch: str, signed: bool) -> None:
        self.home, self.folder = home, home / "fleet"
        self.url, self.branch, self.signed = url, branch, signed
        self.key = home / places.KEY.relative_to(places.HOME)

    def _attempt(self, *words: str, **environment: str) -> tuple[int, str]:
        env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", **environment}
        return system.attempt("git", "-C", str(self.folder), *words, timeout=300, env=env)

    def git(self, *words: str) -> str:
        status, output = self._attempt(*words)
        if status:
            raise HostError(f"git failed: {' '.join(output.split())[-400:]}")
        return output

    def fetch(self) -> str:
        """The branch's newest commit."""
        self.folder.mkdir(exist_ok=True)
        self.git("init", "--quiet")
        # Only this process uses the clone, so a lock file in it is from a power cut.
        for stale in (self.folder / ".git").glob("**/*.lock"):
            stale.unlink()
        self.git("fetch", "--quiet", "--no-tags", "--", self.url, f"+refs/heads/{self.branch}:refs/remotes/fleet")
        return self.git("rev-parse", "refs/remotes/fleet")

    def subject(self, commit: str) -> str:
        return self.git("log", "-1", "--format=%s", commit)[:200]

    def refusal(self, commit: str, trusted: str) -> str:
        """Why a commit may not even be read. `trusted` is the last that passed this."""
        if not self.signed:
            return ""
        with tempfile.TemporaryDirectory() as keyring:
            # Its own key too, which signs the upgrades that it pushes.
            signers = Path(keyring, "allowed-signers")
            signers.write_text(f"{system.read(self.home / places.SIGNERS.name)}\n* {system.read(f'{self.key}.pub')}\n")
            if pgp := system.read(self.home / places.PGP_KEYS.name):
                system.attempt("gpg", "--homedir", keyring, "--batch", "--no-autostart", "--import", input=pgp)
            if self._attempt("-c", f"gpg.ssh.allowedSignersFile={signers}", "verify-commit", commit, GNUPGHOME=keyring)[
                0
            ]:
                return "it is not signed by a key in sparkfleet_gitops.signers. Push a signed commit on top of it."
        if trusted and self._attempt("merge-base", "--is-ancestor", trusted, commit)[0]:
            return f"it does not descend from {trusted[:7]}, so it could be an old commit pushed again. Use git revert."
        return ""

    def check_out(self, commit: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self.git("clean", "--quiet", "-ffdx")

    def push_changes(self, message: str) -> str:
        """Commit and push what has changed, if anything has. Returns the new commit."""
        if not self.git("status", "--porcelain", "--untracked-files=no"):
            return ""
        settings = {"user.name": "sparkfleet", "user.email": f"{places.USER}@{socket.gethostname()}"}
        settings |= {"gpg.format": "ssh", "user.signingKey": str(self.key), "commit.gpgSign": str(self.signed).lower()}
        self.git(*(word for pair in settings.items() for word in ("-c", "=".join(pair))), "commit", "-qam", message)
        self.git("push", "--quiet", "--", self.url, f"HEAD:refs/heads/{self.branch}")
        return self.git("rev-parse", "HEAD")
