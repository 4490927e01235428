"""Tries on real hardware what the lab can only simulate. It restarts nothing, and reports no text of the host's."""

import threading
from collections.abc import Callable

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.memory import chosen_cards
from ...contract.words import Say
from ...endpoint import checks
from ...endpoint.client import Fault
from ..fetching import images
from ..probing import gpus, memory
from ..serving import server
from ..serving.linux import LOCAL
from ..serving.server import Server


def _passes(action: Callable[[], object]) -> bool:
    try:
        action()
    except (HostError, Fault, checks.Doubt):
        return False
    return True


def _under_load(session: checks.Session, devices: list[str]) -> list[int | None]:
    """The highest clock during one long reply, and the GPU's maximum."""
    stream = threading.Thread(target=_passes, args=(lambda: session.send("Count from 1 to 500.", 512),))
    stream.start()
    samples: list[Doc] = []
    while not samples or stream.is_alive():
        samples += chosen_cards(gpus.cards()[0], devices)[:1] or [{"mhz": None, "max_mhz": None}]
        stream.join(0.3)
    return [max(each["mhz"] or 0 for each in samples) or None, samples[0]["max_mhz"]]


def _of_server(each: Server, say: Say) -> Doc:
    release = each.release
    session = checks.Session(each.endpoint(each.policy["timeouts"]["request"]), each.name, release["task"])
    session.names, found = list(release["aliases"]), {}
    for name in (*checks.BY_DEFAULT[session.task], *(("tools", "image") if session.task == "chat" else ())):
        say(f"{each.name}: {name}")
        found[name] = _passes(lambda: checks.CHECKS[name](session, {}))  # noqa: B023
    clock = _under_load(session, release["devices"]) if release["devices"] and session.task != "embedding" else None
    return {
        "checks": found,
        "clock": clock,
        "kv_gib": memory.logged_cache(each.log(each.status().get("since", 0), 5000)),
        **session.figures,
    }


def job(_: Doc, say: Say) -> Doc:
    servers = {name: each for name, each in server.last_good(LOCAL).items() if not each.is_worker}
    return {
        "changed": False,
        "container_sees_gpu": _passes(lambda: images.prove_gpu({}, say)) if gpus.pci_ids() else None,
        "servers": {name: _of_server(each, say) for name, each in servers.items()},
    }
