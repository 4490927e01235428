"""The far end of SSH tunnels: an account that can do nothing but listen on its ports."""

from __future__ import annotations

import http.client
import signal
import ssl
import time
from pathlib import Path

from ...contract.access import RELAY, RELAY_DROP_IN, RELAY_KEYS, Proof, PublishRequest, Tunnel
from ...contract.errors import HostError
from ..base import processes, system
from .publications import Publication

PUBLICATION = Publication(RELAY)
PATIENCE_SECONDS = 30
_CONFINED = {"maxsessions 0", "allowtcpforwarding remote", f"authorizedkeysfile {RELAY.folder / RELAY_KEYS}"}


def host_keys() -> list[str]:
    """List the public keys of this host's sshd, each as its kind and its text."""
    keys = [system.read(path).split()[:2] for path in sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))]
    return [" ".join(key) for key in keys if len(key) == 2]


def _confine(text: str) -> None:
    """Give sshd its settings for the account. It is first asked what it would apply, so that no slip locks us out."""
    before = RELAY_DROP_IN.read_text() if RELAY_DROP_IN.exists() else None
    system.write(RELAY_DROP_IN, text, 0o644)
    status, output = system.attempt("/usr/sbin/sshd", "-T", "-C", f"user={RELAY.user},host=localhost,addr=127.0.0.1")
    if status or _CONFINED - set(output.splitlines()):
        if before is None:
            RELAY_DROP_IN.unlink()
        else:
            system.write(RELAY_DROP_IN, before, 0o644)
        why = output[-300:] if status else f"its sshd_config must start with `Include {RELAY_DROP_IN.parent}/*.conf`"
        raise HostError(f"the relay's sshd would not confine the account {RELAY.user}: {why}.")
    system.run("systemctl", "try-reload-or-restart", "ssh.service")


def end_tunnels() -> bool:
    account = system.account(RELAY.user)
    return bool(account and processes.signal_user(account[0], signal.SIGTERM))


def publish(request: PublishRequest) -> bool:
    """Bring the files up to date, and have the service take them up. Tells whether anything changed."""
    files, before = request["files"], system.read(RELAY.folder / RELAY_KEYS).splitlines()
    changed = bool(PUBLICATION.differing(files)) or system.read(RELAY_DROP_IN) != files["sshd.conf"].strip()
    if changed:
        _confine(files["sshd.conf"])
        with PUBLICATION.trying(files):
            # sshd looks at a key only when it logs in. The tunnels that are still allowed come back.
            if set(before) - set(files[RELAY_KEYS].splitlines()):
                end_tunnels()
    PUBLICATION.remember(request, files)
    return changed


def _asks_for_a_key(tunnel: Tunnel) -> bool:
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


def prove(request: Proof) -> list[str]:
    """Wait until a gateway answers through each tunnel. Returns no warnings."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    for host, tunnel in request["tunnels"].items():
        while not _asks_for_a_key(tunnel):
            if time.monotonic() > deadline:
                raise HostError(
                    f"the tunnel from {host} does not answer on port {tunnel['port']}. "
                    "See journalctl -u sparkfleet-connector on that host."
                )
            time.sleep(0.3)
    return []
