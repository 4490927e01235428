"""The host's HAProxy, which is its front door, its gateway, or both."""

from __future__ import annotations

import csv
import re
import secrets
import socket
import time
from pathlib import Path

from ...contract.access import (
    ACCESS_LIST,
    CARRIER_UNITS,
    DISPATCHER_UNITS,
    HAPROXY,
    PROXY,
    PROXY_RUN,
    Proof,
    PublishRequest,
)
from ...contract.dispatch import CATALOG, PAGE
from ...contract.errors import HostError
from ...contract.services import UNITS
from ..base import system
from .publications import Publication, all_files

PUBLICATION = Publication(PROXY)
PATIENCE_SECONDS = 15
# The dispatcher's files, which need no reload. A key's limits are written before the key.
_WITHOUT_RELOAD = (PAGE, CATALOG, ACCESS_LIST)


def new_identity() -> str:
    """Make a key, and a certificate for other hosts to pin. Its name is random because they look it up by that."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"]
    subject = f"/CN=sparkfleet-{secrets.token_hex(8)}"
    output = system.run("openssl", "req", "-x509", *key, "-days", "36500", "-subj", subject)
    return _pem(output, "CERTIFICATE") + _pem(output, "PRIVATE KEY")


def _pem(text: str, kind: str) -> str:
    match = re.search(f"-----BEGIN {kind}-----.*?-----END {kind}-----", text, re.DOTALL)
    return f"{match[0]}\n" if match else ""


def certificate(identity: str | None = None) -> str:
    return _pem(identity or system.read(PROXY.folder / "identity.pem"), "CERTIFICATE")


def make_identity() -> bool:
    if certificate():
        return False
    PUBLICATION.make_folder()
    PUBLICATION.write("identity.pem", new_identity())
    return True


def _ask(command: str, run: Path = PROXY_RUN) -> str:
    """Send a command to HAProxy. The reply is empty if it does not run, which a publication or a proof then finds."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(str(run / "admin.sock"))
            connection.sendall(f"{command}\n".encode())
            return connection.makefile(errors="replace").read()
    except OSError:
        return ""


def _worker() -> str:
    return "".join(re.findall(r"(?m)^Pid: (\d+)", _ask("show info")))


def statistics(kinds: int, run: Path = PROXY_RUN) -> list[dict[str, str]]:
    """Read HAProxy's counters. `kinds` is a sum: 1 for frontends, 2 for pools and 4 for replicas."""
    return list(csv.DictReader(_ask(f"show stat -1 {kinds} -1", run).removeprefix("# ").splitlines()))


def unreached() -> dict[str, str]:
    """List each POOL/REPLICA whose last health check did not pass, with HAProxy's word for why."""
    rows = statistics(4)
    return {
        f"{row['pxname']}/{row['svname']}": row["check_desc"] or "not checked yet"
        for row in rows
        if row["pxname"] not in ("engine", "exporter", "dispatcher") and not row["check_status"].endswith("L7OK")
    }


def _complaints(output: str) -> str:
    alerts = [re.sub(r"^\[ALERT\].*?: ", "", line) for line in output.splitlines() if line.startswith("[ALERT]")]
    return " ".join(dict.fromkeys(alerts))[:600] or output[-300:]


def _take_up() -> None:
    """Have HAProxy use its new files, and wait for a new worker to answer. The old one finishes its requests."""
    status, output = system.attempt(HAPROXY, "-c", "-f", str(PROXY.folder / "haproxy.cfg"))
    if status:
        raise HostError(f"HAProxy refuses its new configuration, and keeps the old: {_complaints(output)}")
    system.run("systemctl", "start", DISPATCHER_UNITS[0])
    before, since = _worker(), time.time()
    refusal = system.attempt("systemctl", "reload" if before else "restart", PROXY.unit)[1]
    while _worker() in ("", before):
        if time.time() - since > PATIENCE_SECONDS:
            why = _complaints(system.journal(PROXY.unit, since, 2000)) or refusal
            raise HostError(f"HAProxy did not start: {why}")
        time.sleep(0.05)


def publish(request: PublishRequest) -> bool:
    """Bring the files up to date, and have the service take them up. Tells whether anything changed."""
    files = all_files(request)
    differing, stopped = PUBLICATION.differing(files), not _worker()
    if differing.difference(_WITHOUT_RELOAD) or stopped:
        with PUBLICATION.trying({name: text for name, text in files.items() if name not in _WITHOUT_RELOAD}):
            _take_up()
        # Not stopped: the carrier finishes its streams, and ends when it is idle or at the next boot.
        for unit in CARRIER_UNITS:
            Path(UNITS, unit).unlink(missing_ok=True)
    for name in _WITHOUT_RELOAD:
        if name in differing:
            PUBLICATION.write(name, files[name])
    PUBLICATION.remember(request, files)
    return bool(differing) or stopped


def prove(request: Proof) -> list[str]:
    """Wait until HAProxy's health checks reach every replica that is known to be serving. Returns no warnings."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while missing := {name: why for name, why in unreached().items() if name in request["replicas"]}:
        if time.monotonic() > deadline:
            which = "; ".join(f"{request['replicas'][name]} ({why})" for name, why in missing.items())
            raise HostError(
                f"the gateway cannot reach {which}. Let it through that host's firewall, or correct the host's "
                "sparkfleet_address, and run this with both hosts."
            )
        time.sleep(0.1)
    if not _worker():
        raise HostError(f"HAProxy is not running. See journalctl -u {PROXY.unit}.")
    return []
