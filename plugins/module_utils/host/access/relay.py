"""The far end of SSH tunnels: an account that can do nothing but listen on its ports."""

from __future__ import annotations

import http.client
import signal
import ssl
import time
from pathlib import Path

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ..base import processes, system
from .bundles import Bundle

BUNDLE = Bundle("relay", "sparkfleet-relay")
DROP_IN = Path("/etc/ssh/sshd_config.d/sparkfleet-relay.conf")
KEYS = "authorized_keys"
PATIENCE_SECONDS = 30
_CONFINED = {"maxsessions 0", "allowtcpforwarding remote", f"authorizedkeysfile {BUNDLE.folder / KEYS}"}


def host_keys() -> list[str]:
    return [" ".join(system.read(path).split()[:2]) for path in sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))]


def _confine(text: str) -> None:
    """sshd is asked what it would apply to the account before it is told to, so that no slip locks anyone out."""
    before = DROP_IN.read_text() if DROP_IN.exists() else None
    system.write(DROP_IN, text, 0o644)
    status, output = system.attempt("/usr/sbin/sshd", "-T", "-C", f"user={BUNDLE.user},host=localhost,addr=127.0.0.1")
    if status or _CONFINED - set(output.splitlines()):
        DROP_IN.unlink() if before is None else system.write(DROP_IN, before, 0o644)
        why = output[-300:] if status else f"its sshd_config must start with `Include {DROP_IN.parent}/*.conf`"
        raise HostError(f"the relay's sshd would not confine the account {BUNDLE.user}: {why}.")
    system.run("systemctl", "try-reload-or-restart", "ssh.service")


def end_tunnels() -> bool:
    account = system.account(BUNDLE.user)
    return bool(account and processes.signal_user(account[0], signal.SIGTERM))


def publish(request: Doc) -> bool:
    files, before = request["files"], system.read(BUNDLE.folder / KEYS).splitlines()
    changed = bool(BUNDLE.differing(files)) or system.read(DROP_IN) != files["sshd.conf"].strip()
    if changed:
        _confine(files["sshd.conf"])
        with BUNDLE.trying(files):
            # sshd looks at a key only when it logs in. The tunnels that are still allowed come back.
            if set(before) - set(files[KEYS].splitlines()):
                end_tunnels()
    BUNDLE.remember(request, files)
    return changed


def _asks_for_a_key(tunnel: Doc) -> bool:
    place = ("127.0.0.1" if tunnel["listen"] == "0.0.0.0" else tunnel["listen"], tunnel["port"])
    # The certificate is for the relay's public name, and nothing secret is sent.
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    connection = (
        http.client.HTTPSConnection(*place, timeout=5, context=trusting)
        if tunnel["tls"]
        else http.client.HTTPConnection(*place, timeout=5)
    )
    try:
        connection.request("GET", "/v1/models")
        return connection.getresponse().status == 401
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def prove(request: Doc) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    for host, tunnel in request["tunnels"].items():
        while not _asks_for_a_key(tunnel):
            if time.monotonic() > deadline:
                raise HostError(
                    f"the tunnel from {host} does not answer on port {tunnel['port']}. "
                    "See journalctl -u sparkfleet-connector on that host."
                )
            time.sleep(0.3)
