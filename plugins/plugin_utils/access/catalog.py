"""Renders the files of a gateway's dispatcher: its catalog, and the fleet's page."""

import base64
import functools
import hashlib
import json

from ...module_utils.contract.dispatch import CATALOG, PAGE, Catalog, Offer, Terms
from .. import kit
from ..planning.plans import HostPlan
from ..planning.schema import Key
from .network import Network


def routes(host: HostPlan, names: list[str]) -> dict[str, list[str]]:
    """Return the host's routes, each with those of its models that are among the `names` which the host offers.

    A model that had the route's name until now comes last, so that its clients lose nothing while it is replaced.
    """
    found = {name: [each for each in (*models, name) if each in names] for name, models in host.routes.items()}
    return {name: list(dict.fromkeys(models)) for name, models in found.items() if models}


def offers(network: Network) -> dict[str, Offer]:
    return {
        name: Offer(model=model, task=host["models"][model])
        for host in network.hosts.values()
        for name, model in host["answering"].items()
    }


def _terms(key: Key) -> Terms:
    return Terms(admin=key.admin, daily_tokens=key.daily_tokens or 0, expires=key.expires or "")


@functools.cache
def page() -> str:
    """Put the page together. It may run only its own script and style, which it names by their hashes."""
    parts = {name: (kit.ROOT / f"templates/page/page.{name}").read_text(encoding="utf-8") for name in ("css", "js")}
    hashes = {name: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for name, text in parts.items()}
    return kit.render("page/page.j2", hashes=hashes, **parts)


def files(
    keys: dict[str, Key], offered: dict[str, Offer], fallbacks: dict[str, list[str]], hosts: list[str]
) -> dict[str, str]:
    catalog = Catalog(
        offers=offered,
        routes=fallbacks,
        keys={name: _terms(key) for name, key in keys.items()},
        hosts={kit.slug(name): name for name in hosts},
    )
    return {CATALOG: json.dumps(catalog, indent=1, sort_keys=True) + "\n", PAGE: page()}
