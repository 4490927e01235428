"""The host's HAProxy, which is its front door, its gateway, or both."""

from __future__ import annotations

import csv
import re
import secrets
import socket
import time

from ...contract.access import ACCESS_LIST, HAPROXY, PROXY, PROXY_RUN, Proof, PublishRequest
from ...contract.errors import HostError
from ..base import system
from .publications import Publication, all_files

PUBLICATION = Publication(PROXY)
PATIENCE_SECONDS = 15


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


def _ask(command: str) -> str:
    """Send a command to HAProxy. The reply is empty if it does not run, which a publication or a proof then finds."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(str(PROXY_RUN / "admin.sock"))
            connection.sendall(f"{command}\n".encode())
            return connection.makefile(errors="replace").read()
    except OSError:
        return ""


def _worker() -> str:
    return "".join(re.findall(r"(?m)^Pid: (\d+)", _ask("show info")))


def statistics(kinds: int) -> list[dict[str, str]]:
    """Read HAProxy's counters. `kinds` is a sum: 1 for frontends, 2 for pools and 4 for replicas."""
    return list(csv.DictReader(_ask(f"show stat -1 {kinds} -1").removeprefix("# ").splitlines()))


def unreached() -> dict[str, str]:
    """List each POOL/REPLICA whose last health check did not pass, with HAProxy's word for why."""
    rows = statistics(4)
    return {
        f"{row['pxname']}/{row['svname']}": row["check_desc"] or "not checked yet"
        for row in rows
        if row["pxname"] not in ("engine", "exporter") and not row["check_status"].endswith("L7OK")
    }


def _complaints(output: str) -> str:
    alerts = [re.sub(r"^\[ALERT\].*?: ", "", line) for line in output.splitlines() if line.startswith("[ALERT]")]
    return " ".join(dict.fromkeys(alerts))[:600] or output[-300:]


def _take_up() -> None:
    """Have HAProxy use its new files, and wait for a new worker to answer. The old one finishes its requests."""
    status, output = system.attempt(HAPROXY, "-c", "-f", str(PROXY.folder / "haproxy.cfg"))
    if status:
        raise HostError(f"HAProxy refuses its new configuration, and keeps the old: {_complaints(output)}")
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
    if differing - {ACCESS_LIST} or stopped:
        with PUBLICATION.trying({name: text for name, text in files.items() if name != ACCESS_LIST}):
            _take_up()
    if ACCESS_LIST in differing:
        PUBLICATION.write(ACCESS_LIST, files[ACCESS_LIST])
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
