"""The switch that a host makes by itself, from a release that has failed its probation to the way back."""

from __future__ import annotations

from ...contract.errors import HostError
from ...contract.jobs import JobResult, StoredRelease, SwitchRequest
from ...contract.state import THE_HOST, Event, HostState, Probation, Rollout, Suspect
from ..base.platform import Launcher
from . import events, probation, recovery
from .recovery import going_on, summary
from .server import Server
from .transaction import Switch


class Fallback(Switch):
    """It blames nobody for its own failure: the way back has served here before."""

    def __init__(self, platform: Launcher, failed: Server, entry: Probation, target: dict[str, str]) -> None:
        request = SwitchRequest(
            by=THE_HOST,
            rollout=entry["back_rollout"] or Rollout(run="", time=0),
            data_dir=failed.release["data_dir"],
            releases=[StoredRelease(id=release_id) for release_id in target.values()],
            retry=True,
        )
        super().__init__(platform, request, platform.log)
        self.attempt["falling_back"] = True
        self.failed, self.entry = failed, entry
        self.failure, self.why = probation.last_failure(failed)
        self.log = failed.log()

    def suspects(self, names: list[str]) -> list[str]:
        return []

    def speed_to_keep(self, name: str) -> float:
        return 0

    def is_at_fault(self, culprit: Server, error: Exception) -> bool:
        return False

    def committed_state(self) -> HostState:
        state, failed, entry = super().committed_state(), self.failed.release, self.entry
        # A rollback must not lead to the failed release.
        state["previous"] = {} if self.state["previous"] == self.target else self.state["previous"]
        state["is_rolled_back"] = self.state["is_rolled_back"]
        recovery.quarantine(state, failed, f"it failed twice on probation: {self.why}")
        state["quarantine"][failed["id"]]["fell_back_to"] = {name: self.target[name] for name in self.changed}
        for name in self.changed:
            state["probation"][name] = Probation(
                release=self.target[name],
                back_to={name: self.target[name]},
                back_is_proven=entry["back_is_proven"],
                back_rollout=entry["back_rollout"],
                suspect=Suspect(release=failed["id"], failure=self.failure),
            )
        return state

    def note(self, event: Event, detail: str) -> None:
        name, failed_id = self.failed.name, self.failed.release["id"]
        if event == Event.FAILED:
            self.note_failure(detail)
            return
        with going_on(self.warnings, "its log could not be kept"):
            self.records.save_failure_log(failed_id, self.log)
        story = f"{name} {failed_id} failed twice on probation, and is quarantined: {self.why}"
        events.tell(self.platform, Event.FELL_BACK, name, f"back at {summary(self.target)}; {story}")

    def note_failure(self, why: str) -> None:
        name = self.failed.name
        text = f"{name} {self.failed.release['id']} failed twice on probation ({self.why}), and the way back failed too"
        advice = "The machine may be at fault, so nothing is quarantined. `sparkfleet doctor` examines the host"
        events.tell(self.platform, Event.FAILED, name, f"{text}: {why}. {advice}")


def fall_back(platform: Launcher, failed: Server, entry: Probation, target: dict[str, str]) -> bool:
    """Go back, and say whether that worked. The caller holds the switch lock."""
    try:
        result = Fallback(platform, failed, entry, target).run()
    except HostError as error:
        text = f"{failed.name} {failed.release['id']} failed twice on probation, and the host cannot go back: {error}"
        events.tell(platform, Event.FAILED, failed.name, text)
        result = JobResult(error=str(error))
    return "error" not in result
