"""The models that a switch leaves running. Starting another beside them can take their memory."""

from __future__ import annotations

from ...contract.errors import HostError
from ...contract.status import Phase
from . import watchdog
from .server import Flag, Server


def _silence(server: Server) -> str:
    """Say why a server that still runs makes no tokens, if it makes none."""
    if server.is_worker:
        return ""
    patience = min(server.policy["timeouts"]["request"], watchdog.LONGEST_PATIENCE)
    counters = server.counters(patience)
    if not (fault := watchdog.probe(server, patience)):
        return ""
    if counters:
        is_busy = watchdog.has_worked_since(server, counters["work"], patience)
    else:
        # With no counters, a full queue can only be told from a failure by the lack of an error.
        is_busy = not fault.status and server.endpoint(patience).answers()
    return "" if is_busy else str(fault)


class Neighbours:
    def __init__(self, servers: list[Server]) -> None:
        """Take note of healthy servers. One that makes no tokens already is only held to running on."""
        self.servers = servers
        self.since = {each.name: each.status().get("since") for each in servers}
        self.answering = {each.name for each in servers if not _silence(each)}
        # Those that were found running and silent. Their health would not show that they need a restart.
        self.silenced: list[Server] = []

    def _has_ended(self, server: Server) -> bool:
        status = server.status()
        if status.get("since") != self.since[server.name] or status.get("phase") != Phase.SERVING:
            return True
        return not (server.is_worker or server.owns_port())

    def ended(self) -> list[Server]:
        """List those whose engine has ended, even if it is back."""
        return [each for each in self.servers if self._has_ended(each)]

    def confirm(self) -> None:
        """Raise unless each is the same engine as before, and still answers."""
        for each in self.ended():
            incident = each.records.ledger(each.slug)["incident"]
            why = each.flag(Flag.KILLED) or (incident["why"] if incident else "")
            raise self._harmed(each, f"ended ({why})" if why else "ended")
        for each in self.servers:
            if each.name in self.answering and (why := _silence(each)):
                self.silenced.append(each)
                raise self._harmed(each, f"stopped answering ({why})")

    def _harmed(self, server: Server, what: str) -> HostError:
        return HostError(
            f"{server.name}, which was serving on the same host, {what} during the switch. "
            "The models may not fit together: lower a memory share or a context length",
            server.log(self.since[server.name] or 0),
        )
