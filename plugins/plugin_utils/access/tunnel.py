"""Renders both ends of an SSH reverse tunnel."""

from ...module_utils.contract.access import CONNECTOR, RELAY, RELAY_KEYS, RelayPeers, Service
from .. import kit
from ..planning.plans import HostPlan
from ..planning.schema import Tunnel
from .network import Network
from .publication import Publication


def near_end(host: HostPlan, tunnel: Tunnel, network: Network) -> Publication | None:
    """Render the files of ssh, once a run has seen the relay. Its keys come over the controller's own connection."""
    relay = network.seen(tunnel.relay)
    keys = (relay and relay["host_keys"]) or network.connector_peers(host.name).get(tunnel.relay)
    if not keys:
        return None
    values = {"folder": CONNECTOR.folder, "user": RELAY.user, "port": host.settings.gateway_port}
    files = {
        "ssh_config": kit.render("connector/ssh_config.j2", relay=network.hosts[tunnel.relay], tunnel=tunnel, **values),
        "known_hosts": "".join(f"relay {key}\n" for key in keys),
    }
    summary = f"tunnels to port {tunnel.port} of {tunnel.relay}\n"
    return Publication(Service.CONNECTOR, files, summary, {tunnel.relay: keys})


def _keys(relay: HostPlan, network: Network) -> RelayPeers:
    """Collect the key of each tunnelling host that this run, or an earlier one, has seen."""
    before, keys = network.relay_peers(relay.name), RelayPeers()
    for name in sorted(relay.place.tunnels):
        facts = network.seen(name)
        if key := (facts and facts["tunnel_key"]) or before.get(name):
            keys[name] = key
    return keys


def far_end(host: HostPlan, network: Network) -> Publication:
    """Render the files of a relay's sshd."""
    keys, tunnels = _keys(host, network), host.place.tunnels
    allowed = [{**tunnels[name], "key": key} for name, key in keys.items()]
    files = {
        RELAY_KEYS: kit.render("connector/authorized_keys.j2", tunnels=allowed),
        "sshd.conf": kit.render("connector/sshd.conf.j2", user=RELAY.user, keys=RELAY.folder / RELAY_KEYS),
    }
    summary = "".join(f"relays port {tunnels[name]['port']} to {name}\n" for name in keys)
    return Publication(Service.RELAY, files, summary, keys)
