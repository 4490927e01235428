"""The places from which a file can be had by its hash, and what is said when one of them fails."""

from __future__ import annotations

import email.message
import email.utils
import http.client
import re
import socket
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ..contract.release import File
from ..contract.words import Say

CONNECT_SECONDS = 2
# What a request can fail with.
NETWORK_ERRORS = (OSError, http.client.HTTPException)


@dataclass
class Source:
    name: str
    # Takes a file, further headers and a timeout, and returns the response.
    open: Callable[[File, dict[str, str], float], http.client.HTTPResponse]
    # What to say if it wants another login.
    refusal: str = ""


@dataclass
class Reporter:
    """Takes a download's progress, and collects its warnings for the run's report."""

    say: Say
    warnings: list[str] = field(default_factory=list)

    def fell_back(self, what: str, source: str, problems: list[str]) -> None:
        """Warn, if there were problems, that something did not come from the first choice."""
        warning = f"{what} came from {source}, because {'; and '.join(problems)}"
        if problems and warning not in self.warnings:
            self.warnings.append(warning)


class TokenStaysHome(urllib.request.HTTPRedirectHandler):
    """Drops the login on a redirect to another server. Hubs and registries redirect to storage that must not see it."""

    def redirect_request(self, req: urllib.request.Request, *args: Any, **kwargs: Any) -> urllib.request.Request | None:
        follow = super().redirect_request(req, *args, **kwargs)
        if follow and urlsplit(follow.full_url)[:2] != urlsplit(req.full_url)[:2]:
            follow.remove_header("Authorization")
        return follow


def by_hash(name: str) -> File:
    """Name a file of which only the hash is known."""
    return File(path=name, size=0, hash=name)


def status_of(error: BaseException) -> int:
    """Return the HTTP status behind an error, or 0 if there was no reply."""
    return error.code if isinstance(error, urllib.error.HTTPError) else 0


def describe(error: BaseException, source: Source) -> str:
    """Say in a few words how a request failed."""
    status = status_of(error)
    if status in (401, 403) and source.refusal:
        return f"it answered {status}. {source.refusal}"
    if status:
        return f"it answered {status}"
    return str(getattr(error, "reason", error))


def wait_asked(headers: email.message.Message) -> float | None:
    """Return the seconds for which a server asks to be left alone, if it says.

    The hub's RateLimit header has the requests that remain as `r`, and the seconds until there are more as `t`.
    """
    if spent := re.search(r";\s*r\s*=\s*0\s*;\s*t\s*=\s*([0-9]{1,9})", headers.get("RateLimit", "")):
        return float(spent[1])
    after = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,9}", after):
        return float(after)
    try:
        return max(email.utils.parsedate_to_datetime(after).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None


def peer(url: str) -> Source:
    """Make a source of the fleet's cache at one address. No web proxy stands between hosts."""

    def open_blob(file: File, headers: dict[str, str], timeout: float) -> http.client.HTTPResponse:
        request = urllib.request.Request(f"{url}/blobs/{file['hash']}", headers=headers)
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=timeout)

    return Source(f"the fleet's cache at {url}", open_blob)


def nearest_peer(urls: list[str], title: str = "the fleet's cache") -> tuple[list[Source], list[str]]:
    """Find the first of the cache's addresses that answers, if any does. Also say why those before it did not."""
    problems: list[str] = []
    for url in urls:
        address, port = urlsplit(url).hostname, urlsplit(url).port or 80
        try:
            socket.create_connection((address, port), CONNECT_SECONDS).close()
        except OSError as error:
            problems.append(
                f"{title} does not answer at {address} ({error.strerror or error}): "
                f"see that it is on, and that its firewall lets port {port} through"
            )
        else:
            return [peer(url)], problems
    return [], problems
