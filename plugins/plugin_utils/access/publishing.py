"""What each service of a host is to be given, and what its proof is asked."""

from pathlib import Path

from ...module_utils.contract.access import Proof, Service
from ..planning.plans import HostPlan
from . import proxy, tokios, tunnel
from .network import Network
from .publication import Publication


def publication(service: Service, host: HostPlan, network: Network, folder: Path) -> Publication | None:
    """Render a service's files, unless it has nothing to do yet. `folder` is the fleet's."""
    if service == Service.PROXY:
        return proxy.publication(host, network, folder)
    if service == Service.RELAY:
        return tunnel.far_end(host, network)
    if host.settings.tokios:
        return tokios.publication(host, host.settings.tokios, network)
    return tunnel.near_end(host, host.settings.tunnel, network) if host.settings.tunnel else None


def proof(made: Publication, host: HostPlan, network: Network) -> Proof:
    """Say what a service has to show now."""
    if made.service == Service.PROXY:
        return Proof(replicas=proxy.serving_replicas(host, network))
    if made.service == Service.RELAY:
        return Proof(tunnels={name: each for name, each in host.place.tunnels.items() if network.seen(name)})
    if _awaits_a_model(made, network):
        return {**made.proof, "deployments": [], "postponed": True}
    return made.proof


def _awaits_a_model(made: Publication, network: Network) -> bool:
    """Tell whether a proof asks models while none is up, and so could not show whether the connector works."""
    asks = made.proof.get("deployments") and made.proof_secrets.get("client_key")
    return bool(asks) and not any(network.served(name, healthy=True) for name in network.hosts)


def is_proven(made: Publication, host: HostPlan, network: Network) -> bool:
    """Tell whether a service's proof has passed, and nothing speaks against it since."""
    facts = network.access(host.name)
    unreached = set(facts["unreached"]) if made.service == Service.PROXY else set()
    if unreached and unreached & set(proxy.serving_replicas(host, network)):
        return False
    return facts["bundles"][made.service]["proven"]


def is_due(made: Publication, host: HostPlan, network: Network) -> bool:
    """Tell whether a run has to publish a service's files, or has a proof to make that could pass."""
    if not made.is_current(network.access(host.name)["bundles"][made.service]):
        return True
    return not is_proven(made, host, network) and not _awaits_a_model(made, network)
