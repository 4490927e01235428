"""The service that dials out: Tokios's program, or an SSH tunnel to a relay."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import time
import urllib.request
from pathlib import Path

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.words import Say
from ...endpoint.client import Endpoint, Fault
from ..base import records, system
from ..serving import server
from ..serving.linux import LOCAL
from .bundles import Bundle

TOKIOS = Path("/usr/local/lib/sparkfleet/tokios-connector")
TOKIOS_CONFIG = "tokios.json"
# Where the vendor documents its own installation.
VENDOR_PROGRAM, VENDOR_CONFIG = "/usr/local/bin/tokios-connector", Path("/etc/tokios/tokios-connector.json")
PAIRING = paths.STATE / "pairing.json"
PAIRING_MINUTES = 15
STEADY_SECONDS, PATIENCE_SECONDS = 3, 20


class _Private(Bundle):
    def write(self, name: str, text: str) -> None:
        system.write(self.folder / name, text, 0o400, self.account())


BUNDLE = _Private("connector", "sparkfleet-connector")


def tunnel_key() -> str:
    made = (BUNDLE.folder / "key").exists()
    return " ".join(system.read(BUNDLE.folder / "key.pub").split()[:2]) if made else ""


def make_tunnel_key() -> bool:
    if tunnel_key():
        return False
    BUNDLE.make_folder()
    key = BUNDLE.folder / "key"
    key.unlink(missing_ok=True)
    system.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(key))
    os.chown(key, *BUNDLE.account())
    return True


def pair(request: Doc, say: Say) -> Doc:
    """Run the vendor's installer, and take over the program and the credentials that it leaves."""
    os.environ.update(request["proxy"])
    code = request["secrets"]["code"]
    try:
        with urllib.request.urlopen(request["url"], timeout=60) as response:
            script = response.read(1 << 20).decode()
    except (OSError, ValueError) as error:
        raise HostError(f"cannot fetch the installer {request['url']}: {error}") from None
    say(f"a person must approve this device in the Tokios console, within {PAIRING_MINUTES} minutes")
    status, output = system.attempt(
        "sh", "-s", input=f"set -- --code {shlex.quote(code)}\n{script}", timeout=PAIRING_MINUTES * 60
    )
    if status:
        last = "".join(output.replace(code, "***").splitlines()[-1:])
        raise HostError(f"Tokios's installer failed: {last} Give sparkfleet_tokios.pairing_code a new code.")
    found = system.load(VENDOR_CONFIG).get("Connector", {})
    if not (found.get("ConnectorId") and found.get("Token") and Path(VENDOR_PROGRAM).exists()):
        raise HostError(
            f"Tokios's installer left no {VENDOR_PROGRAM} with credentials in {VENDOR_CONFIG}. Create a connector "
            "in the console, and set id, token and program in sparkfleet_tokios."
        )
    system.attempt("systemctl", "disable", "--now", "tokios-connector.service")
    VENDOR_CONFIG.chmod(0o600)
    system.make_folder(TOKIOS.parent)
    TOKIOS.unlink(missing_ok=True)
    shutil.copyfile(VENDOR_PROGRAM, TOKIOS)
    TOKIOS.chmod(0o755)
    system.save(PAIRING, {"format": records.FORMAT, "ConnectorId": found["ConnectorId"], "Token": found["Token"]})
    return {"changed": True}


def _with_host_secrets(text: str) -> str:
    """The engines' keys and a pairing's token never leave the host. An upstream's id is its server's slug."""
    document, paired = json.loads(text), records.load(PAIRING)
    section, keys = document["Connector"], {each.slug: each.key for each in server.last_good(LOCAL).values()}
    for name in ("ConnectorId", "Token"):
        section[name] = section[name] or paired.get(name)
    for slug, upstream in section["Upstreams"].items():
        upstream["ApiKey"] = upstream["ApiKey"] or keys.get(slug)
    return json.dumps(document, indent=1) + "\n"


def publish(request: Doc) -> bool:
    files = request["files"] | request["secrets"]
    if TOKIOS_CONFIG in files:
        files[TOKIOS_CONFIG] = _with_host_secrets(files[TOKIOS_CONFIG])
    restart = bool(BUNDLE.differing(files)) or not system.is_active(BUNDLE.unit)
    if restart:
        with BUNDLE.trying(files):
            system.run("systemctl", "restart", BUNDLE.unit)
    BUNDLE.remember(request, files)
    return restart


def _process() -> str:
    return system.run("systemctl", "show", "--property=MainPID", "--value", BUNDLE.unit)


def _await_steady(hidden: list[str]) -> None:
    """Neither program has a health port, but each exits when it is refused."""
    began = time.time()
    while True:
        first = _process()
        time.sleep(STEADY_SECONDS)
        if first != "0" and _process() == first:
            return
        if time.time() - began > PATIENCE_SECONDS:
            lines = system.journal(BUNDLE.unit, began, 50).splitlines()
            said = " ".join(dict.fromkeys(line for line in lines if BUNDLE.unit not in line))[-400:]
            for secret in filter(None, hidden):
                said = said.replace(secret, "***")
            raise HostError(f"the connector keeps stopping: {said}")


def _complete(endpoint: Endpoint, deployment: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            question = {"role": "user", "content": "What is the capital of France?"}
            reply = endpoint.complete({"model": deployment, "messages": [question], "max_tokens": 16})
            if not (reply.content or reply.reasoning):
                raise Fault("the reply was empty")
            return
        except Fault as error:
            # Only a 503 can mean that the tunnel is not up yet.
            if "gave 503" not in str(error) or time.monotonic() > deadline:
                raise HostError(
                    f"{deployment} does not answer through Tokios: {error}. Register that name in the console, "
                    "and check sparkfleet_tokios.client_key."
                ) from None
            time.sleep(1)


def prove(request: Doc) -> None:
    os.environ.update(request.get("proxy", {}))
    _await_steady([*request["secrets"].values(), records.load(PAIRING).get("Token", "")])
    if key := request["secrets"].get("client_key"):
        for deployment in request["deployments"]:
            _complete(Endpoint(request["url"], key), deployment)
