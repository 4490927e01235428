"""Supervisors for servers that depend on something else: one rank of several, or a server that we do not run."""

import threading
import time

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.release import group_of, is_external, peers_of
from . import door, link, members, supervisor
from .server import Server
from .supervisor import Supervisor

_UNDER_WAY = ("waiting", "starting", "serving")


class OfExternal(Supervisor):
    def serve(self) -> str:
        server, limit = self.server, self.server.policy["timeouts"]["start"]
        self.blameless = True
        self.write_header()
        self.report("starting")
        deadline = time.monotonic() + limit
        while not server.endpoint(5).answers():
            if time.monotonic() > deadline:
                self.marks["alone"] = True
                return (
                    f"no server answered at http://127.0.0.1:{server.release['port']}/v1/models within {limit:g} s. "
                    "Start it, or correct port; if it wants a key, set env.API_KEY"
                )
            time.sleep(0.3)
        self.report("serving")
        door.mind(server)
        return "it is no longer watched"


class OfRank(Supervisor):
    """Ranks can only start together, so each waits for the others, and ends when one of them has."""

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self.peers = peers_of(server.release)
        # `met` has the start time of each peer's supervisor, which tells this run of it from any other.
        self.marks = {"group": group_of(server.release), "meeting": True, "met": {}}

    def _is_there(self, rank: Doc) -> bool:
        if rank.get("group") != self.marks["group"] or rank["phase"] not in _UNDER_WAY:
            return False
        return bool(self.since in rank["met"].values() if self.server.is_worker else rank["meeting"])

    def meet(self) -> None:
        release, limit = self.server.release, self.server.policy["timeouts"]["start"]
        began = heard = time.monotonic()
        self.report("waiting", f"waiting for {', '.join(self.peers)}")
        while True:
            states = {name: members.ask(address) for name, address in self.peers.items()}
            missing = [name for name, state in states.items() if not self._is_there(state.get("rank", {}))]
            if not missing:
                self.marks |= {"meeting": False, "met": {name: each["rank"]["since"] for name, each in states.items()}}
                return self.report("waiting", "waiting for its turn to start")
            heard = time.monotonic() if all(members.wants(each, release) for each in states.values()) else heard
            if self.server.trial.exists() and time.monotonic() - heard > members.SILENCE_SECONDS:
                raise HostError(f"{', '.join(missing)} gave up the switch, or is lost")
            if time.monotonic() - began > limit:
                raise HostError(f"{', '.join(missing)} did not start its rank within {limit:g} s")
            time.sleep(members.POLL_SECONDS)

    def _await_loss(self) -> str:
        heard = dict.fromkeys(self.peers, time.monotonic())
        while True:
            for name, address in self.peers.items():
                if state := members.ask(address):
                    heard[name], rank = time.monotonic(), state["rank"]
                    if rank.get("since") != self.marks["met"][name]:
                        return f"the rank on {name} started again"
                    if rank["phase"] not in _UNDER_WAY:
                        return f"the rank on {name} ended: {rank['why'] or 'it was stopped'}"
                elif time.monotonic() - heard[name] > members.SILENCE_SECONDS:
                    return f"{name} has not answered over the link for {members.SILENCE_SECONDS} s"
            time.sleep(1)

    def follow(self) -> None:
        why = self._await_loss()
        # If our own engine ended first, the other rank has only followed it.
        self.blameless = not self.engine or self.engine.poll() is None
        while self.blameless:
            supervisor.kill(self.server, why)
            time.sleep(0.5)

    def host_settings(self) -> tuple[dict[str, str], list[str]]:
        return link.engine_settings()

    def is_ready(self) -> bool:
        if not self.server.is_worker:
            return super().is_ready()
        time.sleep(members.POLL_SECONDS)
        return all(members.serves(members.ask(address), self.server.release) for address in self.peers.values())

    def serve(self) -> str:
        try:
            self.meet()
        except HostError as error:
            self.blameless = self.marks["alone"] = True
            return str(error)
        threading.Thread(target=self.follow, daemon=True).start()
        return super().serve()


def _for(server: Server) -> Supervisor:
    if is_external(server.release):
        return OfExternal(server)
    return OfRank(server) if group_of(server.release) else Supervisor(server)


def main(slug: str) -> int:
    return supervisor.supervise(slug, _for)
