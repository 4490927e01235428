#!/usr/bin/python3
"""Stands in for Tokios's connector. It refuses what the vendor's reference does not allow, and only dials out.

The schema is that of reference/connector-config.mdx in tokiosAI/docs at 4d27b88. The wire protocol is the lab's own.
"""

import json
import re
import sys
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import urlsplit

# The reference does not say what a refused connector does. With this token it tries for ever; with others it exits.
STUBBORN_TOKEN = "ct-labOnlyRefusedAndRetries"
CONNECTOR = {"ConnectorId": str, "Token": str, "ServerUrl": str, "ConcurrencyCap": int}
CONNECTOR |= {"Models": list, "Upstream": dict, "Routes": list, "Upstreams": dict}
UPSTREAM = {"BaseUrl": str, "AllowedHosts": list, "AllowLan": bool, "AllowedPaths": list, "Headers": dict}
UPSTREAM |= {"ApiKey": str, "ApiKeyHeader": str, "ApiKeyPrefix": str, "QueryParams": dict}


def check(section: dict[str, Any], kinds: dict[str, Any], *required: str) -> None:
    for name, value in section.items():
        if type(value) is not kinds.get(name):
            raise ValueError(f"{name} is not a setting, or has the wrong type")
    if missing := [name for name in required if not section.get(name)]:
        raise ValueError(f"{missing[0]} is required")


def routes(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each model's upstream."""
    check(document, {"Connector": dict, "Logging": dict}, "Connector")
    check(section := document["Connector"], CONNECTOR, "ConnectorId", "Token")
    if {"Models", "Upstream"} & set(section):
        check(section, {name: kind for name, kind in CONNECTOR.items() if name not in ("Routes", "Upstreams")})
        found = dict.fromkeys(section["Models"], section["Upstream"])
    else:
        check(section, CONNECTOR, "Routes", "Upstreams")
        for route in section["Routes"]:
            check(route, {"Model": str, "UpstreamId": str}, "Model", "UpstreamId")
        found = {route["Model"]: section["Upstreams"][route["UpstreamId"]] for route in section["Routes"]}
    for upstream in found.values():
        check(upstream, UPSTREAM, "BaseUrl")
        if not re.fullmatch(r"https?://(127\.0\.0\.1|localhost)(:\d+)?/v1", upstream["BaseUrl"]):
            check(upstream, UPSTREAM, "AllowedHosts", "AllowLan")
    return found


def post(url: str, document: Any, key: str) -> tuple[int, str]:
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(document).encode(), headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def main() -> None:
    if sys.argv[1:2] != ["--config"] or len(sys.argv) != 3:
        sys.exit("usage: tokios-connector --config PATH")
    with open(sys.argv[2]) as stream:
        document = json.load(stream)
    upstreams, section = routes(document), document["Connector"]
    service = f"http://{urlsplit(section['ServerUrl']).netloc}/connector"
    while True:
        status, text = post(f"{service}/connect", list(upstreams), section["Token"])
        if status != 200 and section["Token"] == STUBBORN_TOKEN:
            time.sleep(1)
            continue
        if status != 200:
            sys.exit(f"the gateway refused the token {section['Token']}")
        if job := json.loads(text):
            upstream, reply = upstreams[job["body"]["model"]], (403, '{"error": "path not allowed"}')
            if job["path"] in upstream.get("AllowedPaths", ["/chat/completions"]):
                reply = post(upstream["BaseUrl"] + job["path"], job["body"], upstream.get("ApiKey", ""))
            post(f"{service}/reply", [job["id"], *reply], section["Token"])


if __name__ == "__main__":
    main()
