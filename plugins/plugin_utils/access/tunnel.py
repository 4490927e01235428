"""Renders both ends of an SSH reverse tunnel."""

from ...module_utils.host.access import connector, relay
from .. import kit
from ..planning.fleet import HostPlan
from ..planning.schema import Tunnel
from .network import Bundle, Network


def near_end(host: HostPlan, tunnel: Tunnel, network: Network) -> Bundle | None:
    """None until a run has seen the relay. Its keys come over the controller's own SSH connection."""
    keys = network.access(tunnel.relay).get("host_keys") or network.remembered(host.name, "connector").get(tunnel.relay)
    if not keys:
        return None
    values = {"folder": connector.BUNDLE.folder, "user": relay.BUNDLE.user, "port": host.settings.gateway_port}
    files = {
        "ssh_config": kit.render("connector/ssh_config.j2", relay=network.hosts[tunnel.relay], tunnel=tunnel, **values),
        "known_hosts": "".join(f"relay {key}\n" for key in keys),
    }
    return Bundle("connector", files, f"tunnels to port {tunnel.port} of {tunnel.relay}\n", peers={tunnel.relay: keys})


def far_end(host: HostPlan, network: Network) -> Bundle:
    before = network.remembered(host.name, "relay")
    keys = {name: network.access(name).get("tunnel_key") or before.get(name) for name in sorted(host.place.tunnels)}
    known = {name: {**host.place.tunnels[name], "key": key} for name, key in keys.items() if key}
    files = {
        relay.KEYS: kit.render("connector/authorized_keys.j2", tunnels=known.values()),
        "sshd.conf": kit.render(
            "connector/sshd.conf.j2", user=relay.BUNDLE.user, keys=relay.BUNDLE.folder / relay.KEYS
        ),
    }
    summary = "".join(f"relays port {each['port']} to {name}\n" for name, each in known.items())
    return Bundle("relay", files, summary, peers={name: each["key"] for name, each in known.items()})
