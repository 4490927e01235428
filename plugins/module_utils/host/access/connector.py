"""The service that dials out: Tokios's program, or an SSH tunnel to a relay."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import time
import urllib.request
from pathlib import Path
from typing import cast

from ...contract.access import (
    CONNECTOR,
    PAIRING,
    PAIRING_MINUTES,
    TOKIOS,
    TOKIOS_CONFIG,
    PairingRecord,
    PairRequest,
    ProveRequest,
    PublishRequest,
)
from ...contract.errors import HostError
from ...contract.jobs import JobResult
from ...contract.words import Say
from ...endpoint.client import Endpoint, Fault
from ..base import records, system
from ..serving import server
from ..serving.linux import LOCAL
from .publications import Publication, all_files

PUBLICATION = Publication(CONNECTOR, private=True)
# Where the vendor documents an installation by hand. That its installer uses the same places is a guess.
VENDOR_PROGRAM, VENDOR_CONFIG = "/usr/local/bin/tokios-connector", Path("/etc/tokios/tokios-connector.json")
VENDOR_UNIT = "tokios-connector.service"
STEADY_SECONDS, PATIENCE_SECONDS = 3, 20
_UNVERIFIED = "the Tokios connector is running, not verified"


def _pairing() -> PairingRecord:
    return cast(PairingRecord, records.load(PAIRING))


def tunnel_key() -> str:
    made = (CONNECTOR.folder / "key").exists()
    return " ".join(system.read(CONNECTOR.folder / "key.pub").split()[:2]) if made else ""


def make_tunnel_key() -> bool:
    if tunnel_key():
        return False
    PUBLICATION.make_folder()
    key = CONNECTOR.folder / "key"
    key.unlink(missing_ok=True)
    system.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(key))
    os.chown(key, *PUBLICATION.account())
    return True


def pair(request: PairRequest, say: Say) -> JobResult:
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
            f"Tokios's installer left no {VENDOR_PROGRAM} with credentials in {VENDOR_CONFIG}. Pairing is "
            "experimental: create a connector in the console, and set id, token and program in sparkfleet_tokios."
        )
    warnings = ["pairing is experimental: the vendor does not say where its installer keeps the credentials"]
    # The installer may have made no unit.
    refusal = system.attempt("systemctl", "disable", "--now", VENDOR_UNIT)[1]
    if system.is_active(VENDOR_UNIT):
        warnings.append(f"the vendor's own {VENDOR_UNIT} still runs beside sparkfleet's connector: {refusal}")
    VENDOR_CONFIG.chmod(0o600)
    system.make_folder(TOKIOS.parent)
    TOKIOS.unlink(missing_ok=True)
    shutil.copyfile(VENDOR_PROGRAM, TOKIOS)
    TOKIOS.chmod(0o755)
    system.save(PAIRING, PairingRecord(format=records.FORMAT, ConnectorId=found["ConnectorId"], Token=found["Token"]))
    return JobResult(changed=True, warnings=warnings)


def _with_host_secrets(text: str) -> str:
    """Fill in the engines' keys and a pairing's token, which never leave the host. An upstream's id is a slug."""
    document, paired = json.loads(text), _pairing()
    section, keys = document["Connector"], {each.slug: each.key for each in server.last_good(LOCAL).values()}
    for name in ("ConnectorId", "Token"):
        section[name] = section[name] or paired.get(name)
    for slug, upstream in section["Upstreams"].items():
        upstream["ApiKey"] = upstream["ApiKey"] or keys.get(slug)
    return json.dumps(document, indent=1) + "\n"


def publish(request: PublishRequest) -> bool:
    """Bring the files up to date, and have the service take them up. Tells whether anything changed."""
    files = all_files(request)
    if TOKIOS_CONFIG in files:
        files[TOKIOS_CONFIG] = _with_host_secrets(files[TOKIOS_CONFIG])
    restart = bool(PUBLICATION.differing(files)) or not system.is_active(CONNECTOR.unit)
    if restart:
        with PUBLICATION.trying(files):
            system.run("systemctl", "restart", CONNECTOR.unit)
    PUBLICATION.remember(request, files)
    return restart


def _process() -> str:
    return system.run("systemctl", "show", "--property=MainPID", "--value", CONNECTOR.unit)


def _await_steady(hidden: list[str]) -> None:
    """Wait until one process of the connector has lasted a few seconds. Neither program has a health port."""
    began = time.time()
    while True:
        first = _process()
        time.sleep(STEADY_SECONDS)
        if first != "0" and _process() == first:
            return
        if time.time() - began > PATIENCE_SECONDS:
            lines = system.journal(CONNECTOR.unit, began, 50).splitlines()
            said = " ".join(dict.fromkeys(line for line in lines if CONNECTOR.unit not in line))[-400:]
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
            if error.status != 503 or time.monotonic() > deadline:
                raise HostError(
                    f"{deployment} does not answer through Tokios: {error}. Register that name in the console, "
                    "and check sparkfleet_tokios.client_key."
                ) from None
            time.sleep(1)


def prove(request: ProveRequest) -> list[str]:
    """See that the connector runs and, if it is Tokios's, that models answer through it. Returns what was not shown.

    ssh exits when it is refused, and the relay proves the tunnel. Tokios's program may try for ever with a bad token.
    """
    os.environ.update(request.get("proxy", {}))
    secrets = request.get("secrets", {})
    _await_steady([*secrets.values(), _pairing().get("Token", "")])
    if "url" not in request:
        return []
    if not secrets.get("client_key"):
        return [f"{_UNVERIFIED}: set sparkfleet_tokios.client_key, and a run asks each model through the public URL"]
    if request.get("postponed"):
        return [f"{_UNVERIFIED}: no model is serving. The next run that finds one asks it through the public URL"]
    if not request["deployments"]:
        return [f"{_UNVERIFIED}: it offers no chat model, and only those are asked through the public URL"]
    for deployment in request["deployments"]:
        _complete(Endpoint(request["url"], secrets["client_key"]), deployment)
    return []
