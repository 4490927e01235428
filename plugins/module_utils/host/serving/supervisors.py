"""Chooses a unit's release and its supervisor. Some servers depend on others: a rank, or one that we do not run."""

from __future__ import annotations

from ...contract.errors import HostError
from ...contract.release import Release, group_of, is_external, peers_of
from ...contract.state import Failure
from ...contract.status import MemberState, Phase
from ..base.platform import Launcher
from ..base.records import Records
from . import door, members
from .launching import LAUNCHER
from .server import Flag, Server, scratch_of
from .supervisor import NOT_WANTED, Supervisor

_UNDER_WAY = (Phase.WAITING, Phase.STARTING, Phase.SERVING)


class OfExternal(Supervisor):
    """Waits for a server that someone else runs, and keeps its place at the front door."""

    def serve(self) -> str:
        server, limit = self.server, self.server.policy["timeouts"]["start"]
        self.blameless = True
        self.write_header()
        self.report(Phase.STARTING)
        deadline = self.platform.monotonic() + limit
        while not server.endpoint(5).answers():
            if self.platform.monotonic() > deadline:
                self.status["alone"] = True
                return (
                    f"no server answered at http://127.0.0.1:{server.release['port']}/v1/models within {limit:g} s. "
                    "Start it, or correct port; if it wants a key, set env.API_KEY"
                )
            self.platform.sleep(0.3)
        self.report(Phase.SERVING)
        door.mind(server)
        return "it is no longer watched"


class OfRank(Supervisor):
    """Runs one rank of a shared model. Ranks can only start together, so each waits for the others."""

    def __init__(self, platform: Launcher, server: Server) -> None:
        super().__init__(platform, server)
        self.peers = peers_of(server.release)
        self.status.update({"group": group_of(server.release), "meeting": True, "met": {}})

    def _is_there(self, peer: MemberState) -> bool:
        """Say whether a peer is ready: a worker that is waiting, or a leader that has met this run of ours."""
        rank = peer["rank"]
        if rank.get("group") != self.status["group"] or rank["phase"] not in _UNDER_WAY:
            return False
        if self.server.is_worker:
            return self.status["since"] in rank["met"].values()
        return rank["meeting"]

    def meet(self) -> None:
        """Wait until all peers are about to start their ranks too."""
        clock, release, limit = self.platform, self.server.release, self.server.policy["timeouts"]["start"]
        began = heard = clock.monotonic()
        self.report(Phase.WAITING, f"waiting for {', '.join(self.peers)}")
        while True:
            states = {name: self.platform.ask(address) for name, address in self.peers.items()}
            met = {name: each["rank"]["since"] for name, each in states.items() if each and self._is_there(each)}
            if len(met) == len(self.peers):
                self.status.update({"meeting": False, "met": met})
                return self.report(Phase.WAITING, "waiting for its turn to start")
            missing = ", ".join(name for name in self.peers if name not in met)
            if all(members.wants(each, release) for each in states.values()):
                heard = clock.monotonic()
            if self.server.is_on_trial() and clock.monotonic() - heard > members.SILENCE_SECONDS:
                raise HostError(f"{missing} gave up the switch, or is lost")
            if clock.monotonic() - began > limit:
                raise HostError(f"{missing} did not start its rank within {limit:g} s")
            clock.sleep(members.POLL_SECONDS)

    def _await_loss(self) -> str:
        clock = self.platform
        heard = dict.fromkeys(self.peers, clock.monotonic())
        while True:
            for name, address in self.peers.items():
                if peer := self.platform.ask(address):
                    heard[name], rank = clock.monotonic(), peer["rank"]
                    if rank.get("since") != self.status["met"][name]:
                        return f"the rank on {name} started again"
                    if rank["phase"] not in _UNDER_WAY:
                        return f"the rank on {name} ended: {rank['why'] or 'it was stopped'}"
                elif clock.monotonic() - heard[name] > members.SILENCE_SECONDS:
                    return f"{name} has not answered over the link for {members.SILENCE_SECONDS} s"
            clock.sleep(1)

    def follow(self) -> None:
        """End this rank when another has ended."""
        why = self._await_loss()
        # If our own engine ended first, the other rank has only followed it.
        self.blameless = not self.engine or self.engine.poll() is None
        while self.blameless:
            self.server.kill(Failure.EXITED, why)
            self.platform.sleep(0.5)

    def is_ready(self) -> bool:
        if not self.server.is_worker:
            return super().is_ready()
        self.platform.sleep(members.POLL_SECONDS)
        return all(members.serves(self.platform.ask(address), self.server.release) for address in self.peers.values())

    def serve(self) -> str:
        try:
            self.meet()
        except HostError as error:
            self.blameless = self.status["alone"] = True
            return str(error)
        self.platform.background(self.follow)
        return super().serve()


def _release_for(platform: Launcher, slug: str) -> Release | None:
    """Return the release on trial, or else the last good one unless the host is stopped."""
    records = Records(platform)
    if trial := platform.read(scratch_of(slug) / Flag.TRIAL):
        return records.release(trial)
    state = records.state()
    if state["stopped"]:
        return None
    return next((each for each in records.releases(state["last_good"]).values() if each["slug"] == slug), None)


def main(slug: str, platform: Launcher = LAUNCHER) -> int:
    """Run one server's unit, and return its exit status."""
    if not (release := _release_for(platform, slug)):
        platform.log(f"{slug} is stopped, or has no good release; see `sparkfleet start`")
        return NOT_WANTED
    server = Server(platform, release)
    if is_external(release):
        return OfExternal(platform, server).run()
    if group_of(release):
        return OfRank(platform, server).run()
    return Supervisor(platform, server).run()
