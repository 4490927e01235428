"""The client for container registries, and for Ollama's library, which is one too."""

from __future__ import annotations

import base64
import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from urllib.parse import quote, urlencode

from ..contract.fetching import DOCKER_MANIFEST
from ..contract.release import File
from .sources import Source, TokenStaysHome

MANIFESTS = ("application/vnd.oci.image.manifest.v1+json", DOCKER_MANIFEST)
# These list a manifest for each architecture.
INDEXES = ("application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json")
# For a manifest, a configuration or a token.
MAX_DOCUMENT = 4 << 20
TIMEOUT = 30


def url_of(registry: str, insecure: bool) -> str:
    host = "registry-1.docker.io" if registry == "docker.io" else registry
    return f"{'http' if insecure else 'https'}://{host}"


class Repository:
    """One repository of a registry, to read from. `login` is USER:PASSWORD. Failures are those of urllib."""

    def __init__(self, url: str, path: str, login: str = "", trust: ssl.SSLContext | None = None) -> None:
        self.url, self.path = url, path
        self._login = f"Basic {base64.b64encode(login.encode()).decode()}" if login else ""
        self._authorization = ""
        self._opener = urllib.request.build_opener(TokenStaysHome, urllib.request.HTTPSHandler(context=trust))

    def _get(self, url: str, headers: dict[str, str], authorization: str, timeout: float) -> http.client.HTTPResponse:
        request = urllib.request.Request(url, headers={"User-Agent": "sparkfleet", **headers})
        # A login never goes over plain HTTP.
        if authorization and (url.startswith("https:") or authorization != self._login):
            request.add_header("Authorization", authorization)
        return self._opener.open(request, timeout=timeout)

    def _answer(self, challenge: str, timeout: float) -> str:
        """Return the authorization that a registry's challenge asks for."""
        if not challenge.lower().startswith("bearer"):
            return self._login
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not fields.get("realm", "").startswith(("https://", "http://")):
            raise urllib.error.URLError("it wants a token, and does not say where to get one")
        query = urlencode({"service": fields.get("service", ""), "scope": f"repository:{self.path}:pull"})
        joint = "&" if "?" in fields["realm"] else "?"
        with self._get(f"{fields['realm']}{joint}{query}", {}, self._login, timeout) as response:
            try:
                reply = json.loads(response.read(MAX_DOCUMENT))
                return f"Bearer {reply.get('token') or reply['access_token']}"
            except (KeyError, ValueError, AttributeError):
                raise urllib.error.URLError("its login service sent no token") from None

    def _open(self, route: str, headers: dict[str, str], timeout: float) -> http.client.HTTPResponse:
        url = f"{self.url}/v2/{self.path}/{route}"
        try:
            return self._get(url, headers, self._authorization, timeout)
        except urllib.error.HTTPError as error:
            if error.code != 401:
                raise
            # Also when a token has run out: one lasts minutes, and a download can take hours.
            self._authorization = self._answer(error.headers.get("WWW-Authenticate", ""), timeout)
            return self._get(url, headers, self._authorization, timeout)

    def manifest(self, reference: str, kinds: tuple[str, ...] = MANIFESTS) -> bytes:
        """Fetch what a tag or a digest names, if it is of one of these media types."""
        with self._open(f"manifests/{quote(reference, safe=':')}", {"Accept": ", ".join(kinds)}, TIMEOUT) as response:
            return response.read(MAX_DOCUMENT)

    def small_blob(self, digest: str) -> bytes:
        with self._open(f"blobs/{quote(digest, safe=':')}", {}, TIMEOUT) as response:
            return response.read(MAX_DOCUMENT)

    def source(self, name: str, refusal: str) -> Source:
        """Offer the repository's blobs to a download."""

        def open_blob(file: File, headers: dict[str, str], timeout: float) -> http.client.HTTPResponse:
            return self._open(f"blobs/sha256:{file['hash']}", headers, timeout)

        return Source(name, open_blob, refusal)
