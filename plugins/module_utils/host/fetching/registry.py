"""Copies an image from its registry into a folder of blobs, as it is there, so that its digest still holds."""

from __future__ import annotations

import base64
import hashlib
import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.words import Say
from ..base import system
from . import blobs

MANIFESTS = ("application/vnd.oci.image.manifest.v1+json", "application/vnd.docker.distribution.manifest.v2+json")
MAX_MANIFEST = 4 << 20


def source(place: Doc, login: str) -> blobs.Source:
    context = ssl.create_default_context()
    if place["ca"]:
        context.load_verify_locations(cadata=place["ca"])
    opener = urllib.request.build_opener(blobs.TokenStaysHome, urllib.request.HTTPSHandler(context=context))
    host = "registry-1.docker.io" if place["registry"] == "docker.io" else place["registry"]
    path, basic = place["repository"].partition("/")[2], f"Basic {base64.b64encode(login.encode()).decode()}"

    def get(url: str, headers: dict[str, str], authorization: str, timeout: float) -> Any:
        # A login never goes over plain HTTP.
        allowed = authorization and (url.startswith("https:") or authorization != basic)
        request = urllib.request.Request(url, headers=headers | ({"Authorization": authorization} if allowed else {}))
        return opener.open(request, timeout=timeout)

    def answer(challenge: str, timeout: float) -> str:
        if not challenge.lower().startswith("bearer"):
            return basic if login else ""
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        query = urlencode({"service": fields.get("service", ""), "scope": f"repository:{path}:pull"})
        try:
            with get(f"{fields['realm']}?{query}", {}, basic if login else "", timeout) as response:
                reply = json.loads(response.read(MAX_MANIFEST))
            return f"Bearer {reply.get('token') or reply['access_token']}"
        except (KeyError, ValueError, AttributeError):
            return ""

    def open_file(file: Doc, headers: dict[str, str], timeout: float) -> Any:
        kind = "manifests" if "Accept" in headers else "blobs"
        url = f"{'http' if place['insecure'] else 'https'}://{host}/v2/{path}/{kind}/sha256:{file['hash']}"
        try:
            return get(url, headers, "", timeout)
        except urllib.error.HTTPError as error:
            if error.code != 401:
                raise
            # A token for each file: one lasts minutes, and a download can take hours.
            return get(url, headers, answer(error.headers.get("WWW-Authenticate", ""), timeout), timeout)

    return blobs.Source(place["registry"], open_file, f"Set its login in sparkfleet_registries['{place['registry']}']")


def manifest(digest: str, folders: list[Path], sources: list[blobs.Source]) -> bytes:
    wanted, problems = {"hash": digest.removeprefix("sha256:")}, []
    for path in (folder / wanted["hash"] for folder in folders):
        if system.sha256(path) == wanted["hash"]:
            return path.read_bytes()
    for each in sources:
        try:
            with each.open(wanted, {"Accept": ", ".join(MANIFESTS)}, 30) as response:
                if hashlib.sha256(content := response.read(MAX_MANIFEST)).hexdigest() == wanted["hash"]:
                    return bytes(content)
            problems.append(f"{each.name}: its hash was wrong")
        except (OSError, http.client.HTTPException) as error:
            refused = f". {each.refusal}" if getattr(error, "code", 0) in (401, 403) else ""
            problems.append(f"{each.name}: {str(getattr(error, 'reason', error)).lower()}{refused}")
    raise HostError("; ".join(problems))


def parts(content: bytes) -> list[Doc]:
    document = json.loads(content)
    found = [
        {"path": f"the layer {each['digest'][7:19]}", "size": each["size"], "hash": each["digest"][7:]}
        for each in (document["config"], *document["layers"])
    ]
    if not all(re.fullmatch(r"[0-9a-f]{64}", each["hash"]) for each in found):
        raise HostError("the image names a layer by something other than a SHA-256")
    return found


def copy(image: Doc, folder: Path, request: Doc, say: Say) -> bool:
    """The manifest is stored last, and so marks the image as whole."""
    logins, digest = request["secrets"].get("logins", {}), image["digest"].removeprefix("sha256:")
    sources = [source(place, logins.get(place["registry"], "")) for place in request["sources"][image["digest"]]]
    bundles = [path.parent for path in blobs.bundled(request, {"hash": digest})]
    try:
        content = manifest(digest, [folder, *bundles], sources)
    except HostError as error:
        gone = " Registries delete old nightlies: `sparkfleet upgrade` pins the current one." * (
            "not found" in str(error)
        )
        raise HostError(f"could not fetch {image['name']}. {error}.{gone}") from None
    fetch = blobs.Fetch(
        folder, image["name"], sources, lambda file: blobs.bundled(request, file), request["stall_seconds"], say
    )
    changed = fetch.run(parts(content))
    if system.sha256(folder / digest) == digest:
        return changed
    system.write(folder / digest, content.decode(), 0o644)
    return True
