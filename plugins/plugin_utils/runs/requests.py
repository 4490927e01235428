"""What the controller sends with each job."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils.contract import operations
from ...module_utils.contract.access import PairRequest
from ...module_utils.contract.caretaking import CaretakerRequest
from ...module_utils.contract.fetching import (
    Download,
    FetchRequest,
    FillRequest,
    ImageSource,
    MakeRequest,
    Making,
    PruneRequest,
    RehearseRequest,
    ShareRequest,
)
from ...module_utils.contract.jobs import JobRequest, StartRequest, StopRequest, StoredRelease, SwitchRequest
from ...module_utils.contract.link import LinkProofRequest
from ...module_utils.contract.maintenance import MaintenanceRequest
from ...module_utils.contract.measuring import BenchRequest
from ...module_utils.contract.operations import Job, Request
from ...module_utils.contract.release import Image as PinnedImage
from ...module_utils.contract.release import Release, lineage
from ...module_utils.contract.state import Event, Rollout
from ...module_utils.contract.tuning import TuningRequest
from ..engines import ENGINES, gpu_probes
from ..findings import BadInput
from ..planning import lockfile, made, patches, pins, release
from ..planning.fleet import HostPlan
from ..planning.references import Image
from ..prepare import agent
from ..prepare.common import proxy_environment
from ..reading import read_text
from . import maintenance, supply
from .state import Run
from .terms import Mode, Verb


@dataclass
class _Occasion:
    """One job on one host."""

    job: str
    host: HostPlan
    run: Run

    @property
    def folder(self) -> Path:
        return Path(self.run.fleet["folder"])

    def releases(self) -> list[Release]:
        """List the releases that this staging job is for."""
        work = self.run.work[self.host.name]
        return [each for each in work["releases"] if each["id"] in work["jobs"].get(self.job, [])]

    def basics(self) -> JobRequest:
        owner, commit = self.run.fleet["owner"], self.run.commit.get() or ""
        return JobRequest(
            by=f"{owner['by']} at commit {commit}" if commit else owner["by"],
            rollout=Rollout(run=owner["run"], time=owner["time"], commit=commit),
            data_dir=self.host.settings.data_dir,
        )

    def download(self, images: list[PinnedImage]) -> Download:
        name, sharing = self.host.name, self.run.holders.get() or {}
        holders = {digest: supply.urls_of(self.run, giver, name) for digest, giver in sharing.items()}
        return {**download(self.host, images, self.folder), "peers": supply.peers(self.run, name), "holders": holders}


# A job that is not here needs only the basics.
_BUILDERS: dict[str, Callable[[_Occasion], Any]] = {}


def _builds(job: Job[Request, Any]) -> Callable[[Callable[[_Occasion], Request]], Callable[[_Occasion], Request]]:
    """Make a function the builder of a job's request, which has mypy check it against the job's record."""

    def register(builder: Callable[[_Occasion], Request]) -> Callable[[_Occasion], Request]:
        _BUILDERS[job.name] = builder
        return builder

    return register


def build(job: Job[Request, Any], host: HostPlan, run: Run) -> Request:
    """Make a job's request, with its secrets."""
    request: Request = _BUILDERS.get(job.name, _Occasion.basics)(_Occasion(job.name, host, run))
    return request


def download(host: HostPlan, images: list[PinnedImage], folder: Path) -> Download:
    """Say where a host can get these images, and any weights."""
    settings, logins = host.settings, {}
    sources: dict[str, list[ImageSource]] = {}
    for each in [step for image in images for step in lineage(image) if "made_of" not in step]:
        places = sources[each["digest"]] = []
        for image, registry in pins.sources(Image.parse(each["name"]), settings):
            ca = read_text(folder / registry.ca_file) if registry.ca_file else ""
            repository = f"{image.registry}/{image.path}"
            places.append(
                ImageSource(registry=image.registry, repository=repository, ca=ca, insecure=registry.insecure)
            )
            if registry.password:
                logins[image.registry] = f"{registry.username}:{registry.password}"
    return Download(
        sources=sources,
        endpoint=host.hub,
        library=settings.ollama_registry,
        caches=settings.hf_caches,
        bundle=settings.bundle,
        stall_seconds=settings.stall_seconds,
        proxy=proxy_environment(settings),
        secrets={"logins": logins, "token": host.hub_token},
    )


@_builds(operations.PULL)
@_builds(operations.WEIGHTS)
def _fetch(at: _Occasion) -> FetchRequest:
    releases = at.releases()
    return {**at.basics(), **at.download([each["image"] for each in releases]), "releases": releases}


@_builds(operations.MAKE)
def _make(at: _Occasion) -> MakeRequest:
    stored, makings = lockfile.load(at.folder), []
    for each in at.run.makings[at.host.name]:
        name = each["release"]["image"]["name"]
        earlier = next((made.image_of(name, pin) for pin in stored.images.get(name, {}).values()), None)
        packed = [patches.read(path, at.folder).packed() for path in each["patches"]]
        makings.append(Making(release=each["release"], local_name=each["local_name"], earlier=earlier, patches=packed))
    images = [each["release"]["image"] for each in makings]
    return {**at.basics(), **at.download(images), "releases": [], "makings": makings}


@_builds(operations.SHARE)
def _share(at: _Occasion) -> ShareRequest:
    return {**at.basics(), "port": at.host.settings.cache_port}


@_builds(operations.FILL)
def _fill(at: _Occasion) -> FillRequest:
    items = at.run.fills[at.host.name]
    return {**at.basics(), **at.download([each for each in items if "digest" in each]), "items": items}


@_builds(operations.REHEARSE)
def _rehearse(at: _Occasion) -> RehearseRequest:
    releases = at.releases()
    commands = {each["id"]: ENGINES[each["engine"]].rehearsal(each["argv"]) for each in releases}
    return {**at.basics(), "releases": releases, "commands": commands, "gpu_probes": gpu_probes(releases)}


@_builds(operations.PRUNE)
def _prune(at: _Occasion) -> PruneRequest:
    request: PruneRequest = {**at.basics()}
    if at.host.is_cache:
        request["pinned"] = supply.pinned(at.run, lockfile.load(at.folder))
        if at.run.in_use.get() is None:
            at.run.warn(at.host.name, "the inventory has errors, so the cache keeps all that sparkfleet.lock pins.")
    return request


@_builds(operations.MAKE_ROOM)
def _make_room(at: _Occasion) -> PruneRequest:
    request: PruneRequest = {**at.basics(), "wanted": at.run.work[at.host.name]["releases"]}
    if at.host.is_cache:
        request["pinned"] = at.run.pinned.get() or supply.pinned(at.run, lockfile.load(at.folder))
    return request


@_builds(operations.STOP)
def _stop(at: _Occasion) -> StopRequest:
    options = at.run.fleet["options"]
    reason = " ".join(str(options.get("reason", "")).split())[:200]
    return {**at.basics(), "reason": reason, "model": str(options.get("model", ""))}


@_builds(operations.START)
def _start(at: _Occasion) -> StartRequest:
    return {**at.basics(), "model": str(at.run.fleet["options"].get("model", ""))}


@_builds(operations.SET_CARETAKER)
def _set_caretaker(at: _Occasion) -> CaretakerRequest:
    return {"secrets": {"settings": agent.caretaker_settings(at.host.name, at.host.settings)}}


@_builds(operations.PROVE_LINK)
def _prove_link(at: _Occasion) -> LinkProofRequest:
    return {"peers": at.run.network.read()[at.host.name]["link_peers"]}


@_builds(operations.PAIR)
def _pair(at: _Occasion) -> PairRequest:
    settings = at.host.settings
    if not settings.tokios or not settings.tokios.pairing_code:
        raise BadInput("pairing needs sparkfleet_tokios.pairing_code.")
    hidden = {"code": settings.tokios.pairing_code}
    return PairRequest(url=settings.tokios.installer_url, proxy=proxy_environment(settings), secrets=hidden)


@_builds(operations.FETCH_UPDATES)
@_builds(operations.INSTALL_UPDATES)
@_builds(operations.PREPARE_BOOT)
@_builds(operations.CONFIRM_BOOT)
@_builds(operations.KEEP_BOOT)
@_builds(operations.GIVE_UP_BOOT)
def _maintain(at: _Occasion) -> MaintenanceRequest:
    return {
        **at.basics(),
        "has_gpu": at.host.hardware != "cpu",
        "units": maintenance.lasting_units(at.run.facts[at.host.name]),
        "boot": at.run.boots.get(at.host.name),
        "secrets": {"proxy": proxy_environment(at.host.settings)},
    }


@_builds(operations.BENCH)
def _bench(at: _Occasion) -> BenchRequest:
    from . import measurements

    return measurements.bench_request(at.run, at.basics())


@_builds(operations.TUNE)
def _tune(at: _Occasion) -> TuningRequest:
    from . import measurements

    return measurements.tuning_request(at.host, at.run, at.basics())


def _secret_variables(host: HostPlan, rendered: Release) -> dict[str, str]:
    """Find a release's secrets by what it lacks, since the plan saw more of the vault than this host's task does."""
    model = host.models[rendered["name"]]
    hidden = {name: value for name, value in model.merged.env.items() if name not in rendered["env"]}
    return hidden | release.secrets(host, model)


@_builds(operations.SWITCH)
def _switch(at: _Occasion) -> SwitchRequest:
    mode, work, settings = at.run.fleet["mode"], at.run.work[at.host.name], at.host.settings
    if mode == Mode.ROLLBACK:
        stored = [StoredRelease(id=each["id"]) for each in work["releases"]]
        return {**at.basics(), "releases": [*stored], "hold": True, "event": Event.ROLLED_BACK, "retry": settings.retry}
    if work["waiting"]:
        return {**at.basics(), "releases": [StoredRelease(id=each["id"]) for each in work["releases"]]}
    is_canary = at.host.name in at.run.order.read()["canaries"]
    request: SwitchRequest = {
        **at.basics(),
        "releases": [*work["releases"]],
        "secrets": {each["id"]: _secret_variables(at.host, each) for each in work["releases"]},
        "retry": settings.retry,
        "soak": settings.soak_seconds if is_canary else 0,
        "recheck": [model for model, verb in work["changes"].items() if verb == Verb.CHECKED],
    }
    if settings.upgrade_gate and mode == Mode.UPGRADE and is_canary:
        from ..measuring import options

        request["gate"] = options.gate(settings.upgrade_gate)
    return request
