"""Makes the images that are in no registry: one that only this host's Docker has, or a pinned one with patches."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ... import disk
from ...contract import paths
from ...contract.errors import HostError
from ...contract.fetching import FetchRequest, MakeRequest, MakeResult, Making
from ...contract.release import Image, Release
from ...contract.units import now
from ...contract.words import FreeForm, Say
from ...download import image as downloading
from ...download.sources import NETWORK_ERRORS, Reporter, by_hash, nearest_peer
from ..base import containers, system
from . import cache, images, layers, patching, weights

_FILES_SHOWN = 5


def description_of(digest: str) -> Path:
    """Name the file that keeps a base's manifest and configuration, for after its registry has deleted it."""
    return paths.STATE / "bases" / digest.removeprefix("sha256:")


class Maker:
    def __init__(self, request: MakeRequest, say: Say) -> None:
        self.request, self.reporter, self.notes = request, Reporter(say), list[str]()
        self.folder = Path(request["data_dir"], "blobs")

    def _fetching(self, release: Release) -> FetchRequest:
        request: FetchRequest = self.request.copy()
        request["releases"] = [release]
        return request

    def adopt(self, making: Making) -> Image:
        """Store an image of this host's Docker as blobs, unless they are there from last time."""
        name, wanted, earlier = making["local_name"], making["release"]["image"], making["earlier"]
        if not (found := containers.image(name)):
            raise HostError(f"its Docker has no image {name}. Build or load it there, or correct image_from.")
        if (
            earlier
            and earlier["made_of"] == found["Id"]
            and downloading.stored_manifest(self.folder, earlier["digest"])
        ):
            return earlier
        self.reporter.say(f"{name}: storing its layers")
        disk.require_space(self.folder, 2 * found["Size"], f"The image {name}")
        config, parts = layers.store_saved(name, self.folder)
        digest = layers.store_manifest(self.folder, config, parts)
        self.notes.append(f"its image {name} is pinned as {digest[:19]}")
        env = dict(line.partition("=")[::2] for line in found["Config"].get("Env") or [])
        size, created = sum(each["size"] for each in parts), found.get("Created", "")[:10]
        cuda = env.get("CUDA_VERSION", "")
        return Image(name=wanted["name"], digest=digest, size=size, created=created, cuda=cuda, made_of=found["Id"])

    def _nearby_description(self, base: Image) -> tuple[bytes, bytes] | None:
        """Read a base's manifest and configuration from this host, the bundle, a holder or the fleet's cache."""
        digest, request = base["digest"], self.request
        for folder in (self.folder, Path(request["bundle"] or self.folder, "blobs")):
            if manifest := downloading.stored_manifest(folder, digest):
                return manifest, (folder / downloading.parts(manifest)[0]["hash"]).read_bytes()
        for peer in nearest_peer(request.get("holders", {}).get(digest) or request.get("peers", []))[0]:
            try:
                manifest = cache.manifest_at(peer, digest)
                with peer.open(by_hash(downloading.parts(manifest)[0]["hash"]), {}, cache.PEER_SECONDS) as response:
                    return manifest, response.read()
            except (HostError, *NETWORK_ERRORS) as error:
                self.reporter.warnings.append(f"{peer.name} could not describe {base['name']}: {error}")
        return None

    def _description(self, base: Image) -> tuple[FreeForm, FreeForm]:
        """Return a base's manifest and configuration. Docker keeps neither in a form that both its stores share."""
        if not (kept := system.load(description_of(base["digest"]))):
            found = self._nearby_description(base) or downloading.fetch_description(base, self.request, self.reporter)
            if not downloading.is_named(found[1], json.loads(found[0])["config"]["digest"]):
                raise HostError(f"the configuration of {base['name']} does not match its hash")
            kept = {"manifest": json.loads(found[0]), "config": json.loads(found[1])}
            system.save(description_of(base["digest"]), kept)
        return kept["manifest"], kept["config"]

    def _tell(self, model: str, name: str, outcome: patching.Outcome) -> None:
        shown, more = ", ".join(outcome.changed[:_FILES_SHOWN]), len(outcome.changed) - _FILES_SHOWN
        files = f"{shown} and {more} more files" if more > 0 else shown
        network = "It used the network, so another build may differ" if outcome.used_network else "It used no network"
        self.notes.append(f"{model}: the patch {name} changed {files}. {network}")
        if outcome.rejected:
            self.reporter.warnings.append(f"{model}: the patch {name} applied only in part: see {outcome.rejected[0]}")

    def patch(self, making: Making) -> Image:
        """Run the patches over the base, and store all that they changed as one more layer."""
        wanted = making["release"]["image"]
        base, release = wanted["base"], making["release"].copy()
        release["image"] = base
        images.bring(base, self._fetching(release), self.reporter)
        self.reporter.warnings += weights.fetch(self._fetching(release), self.reporter.say)["warnings"]
        manifest, config = self._description(base)
        with patching.workshop(release, self.request["proxy"]) as workshop:
            for patch in making["patches"]:
                self.reporter.say(f"{release['name']}: applying the patch {patch['name']}")
                self._tell(release["name"], patch["name"], workshop.apply(patch))
            layer, unpacked = layers.store_changes(workshop.root, workshop.differences(), self.folder)
        config["rootfs"]["diff_ids"].append(unpacked)
        if "history" in config:
            config["history"].append(
                {"created_by": " ".join(["patches", *(each["name"] for each in making["patches"])])}
            )
        parts = [*map(layers.in_oci_terms, manifest["layers"]), layer]
        digest = layers.store_manifest(self.folder, json.dumps(config).encode(), parts)
        return {**wanted, "digest": digest, "size": base["size"] + layer["size"], "created": now()[:10]}


def make(request: MakeRequest, say: Say) -> MakeResult:
    """Make each image as blobs, from which this host and the others then pull it alike."""
    os.environ.update(request["proxy"])
    maker, made = Maker(request, say), {}
    system.make_folder(maker.folder)
    for making in request["makings"]:
        release = making["release"]
        try:
            made[release["image"]["digest"]] = maker.adopt(making) if making["local_name"] else maker.patch(making)
        except patching.Refused as error:
            return MakeResult(error=f"{release['name']}: {error}", refused=True, notes=maker.notes)
    return MakeResult(changed=True, made=made, notes=maker.notes, warnings=maker.reporter.warnings)
