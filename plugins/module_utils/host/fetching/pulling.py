"""Has Docker pull one image, and follows the figures that its API sends meanwhile. The command prints none."""

from __future__ import annotations

import base64
import http.client
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from ...contract.errors import HostError
from ...contract.release import Image
from ...contract.units import size
from ...contract.words import FreeForm, Say
from ...download.sources import NETWORK_ERRORS
from ..base import containers, system

# Where `docker login` leaves root's logins.
LOGINS = Path("/root/.docker/config.json")


class PullFailed(HostError):
    """`status` is that of Docker's reply. It is 404 if the registry has no such image."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Layer:
    # What Docker last said of it: a status, and a count of bytes or seconds.
    state: tuple[str, int] = ("", 0)
    is_new: bool = False
    is_done: bool = False
    size: int = 0
    downloaded: int = 0


@dataclass
class Progress:
    """Sums up the events of a pull."""

    layers: dict[str, Layer] = field(default_factory=dict)

    def add(self, event: FreeForm) -> bool:
        """Take in an event, and tell whether it was news. The containerd store repeats itself while it is stuck."""
        status, detail = event.get("status", ""), event.get("progressDetail") or {}
        layer = self.layers.setdefault(event.get("id", ""), Layer())
        before, layer.state = layer.state, (status, detail.get("current", 0))
        if status == "Pulling fs layer":
            layer.is_new = True
        elif status == "Already exists":
            layer.is_new = False
        elif status == "Downloading":
            layer.downloaded, layer.size = detail.get("current", 0), detail.get("total", 0)
        elif status in ("Download complete", "Pull complete"):
            layer.downloaded = max(layer.downloaded, layer.size)
            layer.is_done |= status == "Pull complete"
        return layer.state != before

    def line(self, image: Image) -> str:
        new = [layer for layer in self.layers.values() if layer.is_new]
        done, downloaded = sum(layer.is_done for layer in new), sum(layer.downloaded for layer in new)
        amount = f"{size(downloaded)} of at most {size(image['size'])}"
        return f"{image['name']}: {done} of {len(new)} new layers, {amount} downloaded"


def _from_helper(helper: str, server: str) -> dict[str, str]:
    status, output = system.attempt(f"docker-credential-{helper}", "get", input=server)
    if status:  # it has no login for this registry, which the registry will say if it wants one
        return {}
    found = json.loads(output[output.find("{") :])
    if found["Username"] == "<token>":
        return {"identitytoken": found["Secret"]}
    return {"username": found["Username"], "password": found["Secret"]}


def _split(login: str) -> dict[str, str]:
    username, _, password = login.partition(":")
    return {"username": username, "password": password}


def _roots_login(server: str) -> dict[str, str]:
    """Find the login that the docker command would use."""
    config = system.load(LOGINS)
    if helper := config.get("credHelpers", {}).get(server) or config.get("credsStore"):
        return _from_helper(helper, server)
    for name, entry in config.get("auths", {}).items():
        if server in (name, urlsplit(name).netloc):
            login = _split(base64.b64decode(entry.get("auth", "")).decode())
            return {**login, "identitytoken": entry.get("identitytoken", "")}
    return {}


def credentials(registry: str, login: str) -> dict[str, str]:
    """Return what Docker is to log in with: the inventory's USER:PASSWORD, or else what root has stored."""
    server = "https://index.docker.io/v1/" if registry == "docker.io" else registry
    try:
        found = _split(login) if login else _roots_login(server)
    except (ValueError, KeyError, AttributeError):
        raise PullFailed(f"root's login for it cannot be read. Correct {LOGINS}") from None
    return {**found, "serveraddress": server} if found else {}


def _follow(response: http.client.HTTPResponse, image: Image, stall_seconds: float, say: Say) -> None:
    progress, moved_at, said_at = Progress(), time.monotonic(), time.monotonic()
    for line in response:
        event = json.loads(line.strip() or "{}")
        if "errorDetail" in event or "error" in event:
            raise PullFailed(event.get("errorDetail", {}).get("message") or event.get("error", "it failed"))
        if progress.add(event):
            moved_at = time.monotonic()
        elif time.monotonic() - moved_at > stall_seconds:
            raise TimeoutError
        if time.monotonic() - said_at >= 1:
            said_at = time.monotonic()
            say(progress.line(image))


def pull(repository: str, image: Image, login: dict[str, str], stall_seconds: float, say: Say) -> None:
    """Pull an image from a repository by its digest, or raise PullFailed. Hanging up makes Docker give up too."""
    say(f"{image['name']}: pulling")
    query = urlencode({"fromImage": repository, "tag": image["digest"]})
    headers = {"X-Registry-Auth": base64.urlsafe_b64encode(json.dumps(login).encode()).decode()}
    connection = containers.Socket("docker", timeout=stall_seconds)
    try:
        connection.request("POST", f"/images/create?{query}", headers=headers)
        with connection.getresponse() as response:
            if response.status != 200:
                raise PullFailed(json.load(response).get("message", response.reason), response.status)
            _follow(response, image, stall_seconds, say)
    except TimeoutError:
        raise PullFailed(f"no progress for {stall_seconds:g} s") from None
    except (*NETWORK_ERRORS, ValueError) as error:
        raise PullFailed(f"Docker broke off: {error}") from None
    finally:
        connection.close()
