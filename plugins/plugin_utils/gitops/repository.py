"""The controller's clone of the fleet repository."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from . import places
from .stored import read_optional

TIMEOUT = 300


class GitError(Exception):
    """Git failed, or a program that it needs."""


class _Ended(NamedTuple):
    status: int
    output: str

    @property
    def last_words(self) -> str:
        return " ".join(self.output.split())[-400:]


def _attempt(*argv: str, given: str = "", **environment: str) -> _Ended:
    """Run a program. One that is missing or hangs has given no verdict, so that is an error."""
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", **environment}
    try:
        done = subprocess.run(
            argv,
            input=given,
            env=env,
            timeout=TIMEOUT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise GitError(f"cannot run {argv[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"{argv[0]} did not finish in {TIMEOUT} s") from None
    return _Ended(done.returncode, done.stdout.strip())


class Repository:
    def __init__(self, home: Path, url: str, branch: str, signed: bool) -> None:
        self.home, self.folder = home, home / "fleet"
        self.url, self.branch, self.signed = url, branch, signed
        self.key = home / places.KEY.relative_to(places.HOME)

    def _attempt(self, *words: str, **environment: str) -> _Ended:
        return _attempt("git", "-C", str(self.folder), *words, **environment)

    def git(self, *words: str) -> str:
        """Run Git in the clone, and return its output."""
        ended = self._attempt(*words)
        if ended.status:
            raise GitError(f"git failed: {ended.last_words}")
        return ended.output

    def fetch(self) -> str:
        """Fetch the branch, and return its newest commit."""
        self.folder.mkdir(exist_ok=True)
        self.git("init", "--quiet")
        # Only this process uses the clone, so any of Git's locks in it is from a power cut.
        for stale in (self.folder / ".git").glob("**/*.lock"):
            stale.unlink()
        self.git("fetch", "--quiet", "--no-tags", "--", self.url, f"+refs/heads/{self.branch}:refs/remotes/fleet")
        return self.git("rev-parse", "refs/remotes/fleet")

    def subject(self, commit: str) -> str:
        return self.git("log", "-1", "--format=%s", commit)[:200]

    def author(self, commit: str) -> str:
        """Name a commit's author, for the hosts' histories."""
        return f"{self.git('log', '-1', '--format=%an', commit)[:80]} through the controller"

    def _import_pgp_keys(self, keyring: str) -> str:
        """Put the signers' PGP keys into a keyring. Return why that failed, or nothing."""
        if not (keys := read_optional(self.home / places.PGP_KEYS.name)):
            return ""
        try:
            ended = _attempt("gpg", "--homedir", keyring, "--batch", "--no-autostart", "--import", given=keys)
            # The status of an import also tells of the agent, which a public key does not need.
            listed = _attempt("gpg", "--homedir", keyring, "--batch", "--no-autostart", "--with-colons", "--list-keys")
        except GitError as error:
            return str(error)
        return "" if "\npub:" in f"\n{listed.output}" else ended.last_words

    def _signature_refusal(self, commit: str) -> str:
        with tempfile.TemporaryDirectory() as keyring:
            listed = read_optional(self.home / places.SIGNERS.name)
            # Its own key too, which signs the upgrades that it pushes.
            own = read_optional(self.key.with_suffix(".pub"))
            signers = Path(keyring, "allowed-signers")
            signers.write_text(f"{listed}\n* {own}\n")
            trouble = self._import_pgp_keys(keyring)
            verify = ("-c", f"gpg.ssh.allowedSignersFile={signers}", "verify-commit", commit)
            if self._attempt(*verify, GNUPGHOME=keyring).status == 0:
                return ""
        why = "it is not signed by a key in sparkfleet_gitops.signers. Push a signed commit on top of it."
        return f"{why} The PGP keys there could not be read: {trouble}" if trouble else why

    def refusal(self, commit: str, trusted: str) -> str:
        """Say why a commit may not even be read, or nothing. `trusted` is the last that passed this."""
        if not self.signed:
            return ""
        if why := self._signature_refusal(commit):
            return why
        if trusted and self._attempt("merge-base", "--is-ancestor", trusted, commit).status:
            return f"it does not descend from {trusted[:7]}, so it could be an old commit pushed again. Use git revert."
        return ""

    def check_out(self, commit: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self.git("clean", "--quiet", "-ffdx")

    def push_changes(self, message: str) -> str:
        """Commit and push what has changed. Return the new commit, or nothing if nothing had."""
        if not self.git("status", "--porcelain", "--untracked-files=no"):
            return ""
        settings = {
            "user.name": "sparkfleet",
            "user.email": f"{places.USER}@{socket.gethostname()}",
            "gpg.format": "ssh",
            "user.signingKey": str(self.key),
            "commit.gpgSign": str(self.signed).lower(),
        }
        options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
        self.git(*options, "commit", "-qam", message)
        self.git("push", "--quiet", "--", self.url, f"HEAD:refs/heads/{self.branch}")
        return self.git("rev-parse", "HEAD")
