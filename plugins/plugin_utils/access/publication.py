"""The set of files that configures one service of a host."""

from dataclasses import dataclass, field

from ...module_utils.contract.access import Peers, Proof, PublicationStatus, Service
from .. import kit


@dataclass
class Publication:
    service: Service
    # Each file's name and text.
    files: dict[str, str]
    # What they say, in lines fit for a diff.
    summary: str
    # Kept on the host, for runs in which those peers are not looked at.
    peers: Peers
    # Further files.
    secrets: dict[str, str] = field(default_factory=dict)
    # What its proof is asked. A proof is repeated when this changes.
    proof: Proof = field(default_factory=lambda: Proof())
    proof_secrets: dict[str, str] = field(default_factory=dict)

    @property
    def version(self) -> str:
        hidden = [self.secrets, self.proof_secrets]
        secret_version = kit.slow_hash(kit.canonical(hidden)) if any(hidden) else ""
        return kit.short_hash([self.files, self.summary, self.peers, self.proof, secret_version], 16)

    def is_current(self, status: PublicationStatus) -> bool:
        """Tell whether a host with this status has exactly these files."""
        return status["version"] == self.version and status["intact"]
