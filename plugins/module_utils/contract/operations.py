"""Everything that the controller can ask of a host, with one record each.

A handler is named by its path below `host/`. A test holds its annotations to the record's types, and mypy holds the
controller to them. The types are not imported at run time, as every call compiles what it imports afresh.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from .access import Changed, PairRequest, ProveReply, ProveRequest, PublishReply, PublishRequest
    from .calls import (
        DaemonJsonRequest,
        LeaseRequest,
        LockReply,
        LockRequest,
        Nothing,
        Poll,
        PollReply,
        RenewReply,
        UnlockRequest,
    )
    from .caretaking import CaretakerRequest
    from .facts import Facts, InspectionRequest
    from .fetching import (
        FetchRequest,
        FillRequest,
        MakeRequest,
        MakeResult,
        PruneRequest,
        RehearseRequest,
        ShareRequest,
    )
    from .jobs import JobRequest, JobResult, StartRequest, StopRequest, SwitchRequest
    from .link import LinkProofRequest
    from .maintenance import BootResult, MaintenanceRequest, UpdatesResult
    from .measuring import BenchRequest, BenchResult, SelftestResult
    from .reading import AskRequest, HistoryRequest, LogsRequest, Reading, UsageRequest
    from .state import Survey
    from .tuning import TuningRequest, TuningResult

Request = TypeVar("Request")
Reply = TypeVar("Reply")


@dataclass(frozen=True)
class Call(Generic[Request, Reply]):
    """Short work, which the module sparkfleet.kit.host does at once."""

    name: str
    handler: str
    # Whether it can change the host. If so, it is never made under --check.
    changes: bool
    # After this long the host gives up on it, and says where it was stuck.
    seconds: int = 90


@dataclass(frozen=True)
class Job(Generic[Request, Reply]):
    """Long work, which sparkfleet-host does under systemd. Hosts may have an older program, so its name must stay."""

    name: str
    handler: str
    # What --check is to report. No job runs under it: most need what an earlier one would have done.
    changes: bool
    # Whether it writes images or weights, and so waits for any other job that does.
    stages: bool = False
    # Whether it can change how the servers are, and so ends with a survey.
    surveys: bool = False


INSPECT: Call[InspectionRequest, Facts] = Call("inspect", "inspection.inspect", changes=False)
SURVEY: Call[Nothing, Survey] = Call("survey", "calls.survey", changes=False)
HISTORY: Call[HistoryRequest, Reading] = Call("history", "reading.history", changes=False)
LOGS: Call[LogsRequest, Reading] = Call("logs", "reading.logs", changes=False)
ASK: Call[AskRequest, Reading] = Call("ask", "reading.ask", changes=False, seconds=3600)
SUMMARY: Call[Nothing, Reading] = Call("summary", "reading.summary", changes=False)
USAGE: Call[UsageRequest, Reading] = Call("usage", "reading.usage", changes=False)
LOCK: Call[LockRequest, LockReply] = Call("lock", "calls.lock", changes=True)
RENEW: Call[LeaseRequest, RenewReply] = Call("renew", "calls.renew", changes=True)
UNLOCK: Call[UnlockRequest, Changed] = Call("unlock", "calls.unlock", changes=True)
POLL: Call[Poll, PollReply] = Call("job", "calls.poll", changes=True)
AWAIT_SERVERS: Call[Nothing, Nothing] = Call("await_servers", "calls.await_servers", changes=True, seconds=4 * 3600)
DAEMON_JSON: Call[DaemonJsonRequest, Changed] = Call("daemon_json", "calls.daemon_json", changes=True)
MAKE_IDENTITY: Call[Nothing, Changed] = Call("make_identity", "calls.make_identity", changes=True)
MAKE_TUNNEL_KEY: Call[Nothing, Changed] = Call("make_tunnel_key", "calls.make_tunnel_key", changes=True)
END_TUNNELS: Call[Nothing, Changed] = Call("end_tunnels", "calls.end_tunnels", changes=True)
PUBLISH: Call[PublishRequest, PublishReply] = Call("publish", "access.services.publish", changes=True, seconds=300)
PROVE: Call[ProveRequest, ProveReply] = Call("prove", "access.services.prove", changes=True, seconds=1800)

PULL: Job[FetchRequest, JobResult] = Job("pull", "fetching.images.pull", changes=True, stages=True)
WEIGHTS: Job[FetchRequest, JobResult] = Job("weights", "fetching.weights.fetch", changes=True, stages=True)
FILL: Job[FillRequest, JobResult] = Job("fill", "fetching.cache.fill", changes=True, stages=True)
MAKE: Job[MakeRequest, MakeResult] = Job("make", "fetching.making.make", changes=True, stages=True)
SHARE: Job[ShareRequest, JobResult] = Job("share", "fetching.sharing.begin", changes=True)
REHEARSE: Job[RehearseRequest, JobResult] = Job("rehearse", "fetching.images.rehearse", changes=False, stages=True)
PROVE_GPU: Job[JobRequest, JobResult] = Job("prove_gpu", "fetching.images.prove_gpu", changes=False)
PROVE_LINK: Job[LinkProofRequest, JobResult] = Job("prove_link", "serving.link.prove", changes=False)
PAIR: Job[PairRequest, JobResult] = Job("pair", "access.connector.pair", changes=True)
SWITCH: Job[SwitchRequest, JobResult] = Job("switch", "serving.transaction.switch", changes=True, surveys=True)
STOP: Job[StopRequest, JobResult] = Job("stop", "serving.upkeep.stop", changes=True, surveys=True)
START: Job[StartRequest, JobResult] = Job("start", "serving.upkeep.start", changes=True, surveys=True)
VERIFY: Job[JobRequest, JobResult] = Job("verify", "serving.upkeep.verify", changes=False, surveys=True)
UNHOLD: Job[JobRequest, JobResult] = Job("unhold", "serving.upkeep.unhold", changes=True, surveys=True)
PRUNE: Job[PruneRequest, JobResult] = Job("prune", "serving.pruning.prune", changes=True, stages=True)
MAKE_ROOM: Job[PruneRequest, JobResult] = Job("make_room", "serving.pruning.make_room", changes=True, stages=True)
SET_CARETAKER: Job[CaretakerRequest, JobResult] = Job("set_caretaker", "serving.upkeep.set_caretaker", changes=True)
CLEAR: Job[JobRequest, JobResult] = Job("clear", "serving.pruning.clear", changes=True, stages=True, surveys=True)
BENCH: Job[BenchRequest, BenchResult] = Job("bench", "measuring.benchmark.job", changes=False)
TUNE: Job[TuningRequest, TuningResult] = Job("tune", "measuring.tuning.job", changes=True)
SELFTEST: Job[JobRequest, SelftestResult] = Job("selftest", "measuring.selftest.job", changes=False)

PAUSE: Job[JobRequest, JobResult] = Job("pause", "serving.upkeep.pause", changes=True, surveys=True)
RESUME: Job[JobRequest, JobResult] = Job("resume", "serving.upkeep.resume", changes=True, surveys=True)
FETCH_UPDATES: Job[MaintenanceRequest, UpdatesResult] = Job("fetch_updates", "maintaining.updates.fetch", changes=True)
INSTALL_UPDATES: Job[MaintenanceRequest, JobResult] = Job(
    "install_updates", "maintaining.updates.install", changes=True
)
PREPARE_BOOT: Job[MaintenanceRequest, BootResult] = Job("prepare_boot", "maintaining.boots.prepare", changes=True)
CONFIRM_BOOT: Job[MaintenanceRequest, JobResult] = Job("confirm_boot", "maintaining.boots.confirm", changes=False)
KEEP_BOOT: Job[MaintenanceRequest, JobResult] = Job("keep_boot", "maintaining.boots.keep", changes=True)
GIVE_UP_BOOT: Job[MaintenanceRequest, JobResult] = Job("give_up_boot", "maintaining.boots.give_up", changes=True)

# By name, for where that arrives as text.
CALLS: dict[str, Call[Any, Any]] = {each.name: each for each in globals().values() if isinstance(each, Call)}
JOBS: dict[str, Job[Any, Any]] = {each.name: each for each in globals().values() if isinstance(each, Job)}
