"""Posts events to a webhook. Hosts and the controller both use it."""

import http.client
import json
import urllib.request
from collections.abc import Mapping

TIMEOUT = 15


def post(url: str, message: Mapping[str, object]) -> str:
    """Post one event. Return why that failed, or nothing."""
    headers = {"Content-Type": "application/json", "User-Agent": "sparkfleet"}
    try:
        request = urllib.request.Request(url, json.dumps(message).encode(), headers)
        urllib.request.urlopen(request, timeout=TIMEOUT).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        # Never the error's own text, which can hold the URL, and that is a secret.
        cause = getattr(error, "reason", error)
        return str(getattr(error, "code", "") or getattr(cause, "strerror", "") or type(error).__name__)
    return ""
