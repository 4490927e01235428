"""Decides which host makes each image that is in no registry, and which host shares it with the others."""

from collections.abc import Iterable, Mapping

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.release import Image, Release, lineage
from ..findings import Findings
from ..planning import made
from ..planning.model import ModelPlan
from ..planning.plans import FleetPlan
from ..prepare.common import architecture
from .documents import Making, Work


def _has_blobs(facts: Facts, digest: str) -> bool:
    return digest.removeprefix("sha256:") in facts["blobs"]


def _is_lost(key: str, host: str, plan: FleetPlan, fleet: Mapping[str, Facts]) -> bool:
    """Say whether a host lacks a pinned image that no host has to give. That is known only if all have answered."""
    pin = plan.lock.images.get(key, {}).get(architecture(fleet[host]))
    if not pin or made.is_stand_in(pin.digest) or pin.digest in fleet[host]["images"]:
        return False
    users = [name for name, each in plan.hosts.items() for model in each.models.values() if key == model.image_key]
    is_known = key.partition(" patched ")[2] == "" or set(users) <= set(fleet)
    return is_known and not any(_has_blobs(each, pin.digest) for each in fleet.values())


def _expect_base(model: ModelPlan, plan: FleetPlan, fleet: Mapping[str, Facts], about: Findings) -> None:
    if model.image_from in fleet:
        made.await_base(model, architecture(fleet[model.image_from]), plan.lock)
    else:
        about.error(f"its image comes from {model.image_from}, which is not in this run. Run it with that host too.")


def expect(
    plan: FleetPlan, hosts: Iterable[str], fleet: Mapping[str, Facts], findings: Findings, renews: bool = False
) -> None:
    """Put stand-ins in the plan's lock for the images that these hosts lack. An upgrade `renews` those of a host."""
    for name in hosts:
        kind = architecture(fleet[name])
        for model in plan.hosts[name].models.values():
            about = findings.about(name, model.name)
            if model.image_from:
                is_due = renews or _is_lost(model.base_key, name, plan, fleet)
                if is_due or model.base_key in made.lacking(model, kind, plan.lock):
                    _expect_base(model, plan, fleet, about)
            if model.patches and _is_lost(model.image_key, name, plan, fleet):
                about.warn("no host has its patched image any more, so that is built again, and gets a new pin.")
                made.await_patched(model, kind, plan.lock)
            elif model.image_key in made.lacking(model, kind, plan.lock) and model.patches:
                made.await_patched(model, kind, plan.lock)


def _awaited(work: Mapping[str, Work]) -> list[tuple[str, Release]]:
    """List the releases whose image a host is about to pull, each with that host."""
    pulling = [(host, own, own["jobs"].get("pull", [])) for host, own in work.items()]
    return [(host, each) for host, own, ids in pulling for each in own["releases"] if each["id"] in ids]


def jobs(plan: FleetPlan, work: Mapping[str, Work]) -> dict[str, list[Making]]:
    """Choose, for each image that can be made now, the host that makes it. A patched one waits for its base."""
    chosen: dict[str, tuple[str, Making]] = {}
    for host, release in _awaited(work):
        image = next((each for each in lineage(release["image"]) if made.is_stand_in(each["digest"])), None)
        if image and image["digest"] not in chosen:
            model = plan.hosts[host].models[release["name"]]
            job = Making(release={**release, "image": image}, local_name="", patches=[])
            if "base" in image:
                job["patches"] = [str(each.path) for each in model.patches]
                chosen[image["digest"]] = (host, job)
            else:
                job["local_name"] = model.merged.values["image"]
                chosen[image["digest"]] = (model.image_from, job)
    found: dict[str, list[Making]] = {}
    for host, job in chosen.values():
        found.setdefault(host, []).append(job)
    return found


def holders(
    work: Mapping[str, Work], fleet: Mapping[str, Facts], fresh: Mapping[str, str], findings: Findings
) -> dict[str, str]:
    """Name, for each made image that another host has to fetch, the host that shares it. `fresh` has this run's."""
    found = {}
    for host, release in _awaited(work):
        lacking: list[Image] = [each for each in lineage(release["image"]) if "made_of" in each]
        for digest in [each["digest"] for each in lacking if not made.is_stand_in(each["digest"])]:
            having = (
                [fresh[digest]] if digest in fresh else [n for n, each in fleet.items() if _has_blobs(each, digest)]
            )
            if having and host not in having:
                found[digest] = having[0]
            elif not having and digest not in fleet[host]["images"]:
                findings.about(host, release["name"]).error(
                    "its image is in no registry, and on no host of this run. Run it with a host that serves the model."
                )
    return found


def makers_and_holders(plan: FleetPlan, work: Mapping[str, Work], sharing: Iterable[str]) -> set[str]:
    """Name every host that may have to make or share an image in this run."""
    hosts = set(sharing)
    for host, release in _awaited(work):
        model, (base, *_) = plan.hosts[host].models[release["name"]], lineage(release["image"])
        if made.is_stand_in(base["digest"]):
            hosts.add(model.image_from)
        if made.is_stand_in(release["image"]["digest"]):
            hosts.add(host)
    return hosts
