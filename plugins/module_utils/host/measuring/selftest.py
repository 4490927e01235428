"""Tries on real hardware what the lab can only simulate. It restarts nothing."""

import contextlib
import threading

from ...contract.check_names import BY_DEFAULT
from ...contract.errors import HostError
from ...contract.jobs import JobRequest
from ...contract.measuring import SelftestResult, ServerSelftest
from ...contract.memory import Card, chosen_cards
from ...contract.release import generates_text
from ...contract.words import Say
from ...endpoint import checks
from ...endpoint.client import Fault
from ..fetching import images
from ..probing import gpus, memory
from ..serving import server
from ..serving.linux import LOCAL
from ..serving.server import Server

# Not every chat model takes these, so a failure is no news.
_OPTIONAL = ("tools", "image")


def _clock_under_load(session: checks.Session, devices: list[str]) -> list[int | None]:
    """Return the highest clock during one long reply, and the GPU's maximum. Neither is known if the reply fails."""
    answered = threading.Event()

    def work() -> None:
        with contextlib.suppress(Fault):
            session.send("Count from 1 to 500.", 512)
            answered.set()

    stream = threading.Thread(target=work)
    stream.start()
    samples: list[Card] = []
    while True:
        samples += chosen_cards(gpus.cards().cards, devices)[:1]
        stream.join(0.3)
        if not stream.is_alive():
            break
    if not (samples and answered.is_set()):
        return [None, None]
    return [max(each["mhz"] or 0 for each in samples) or None, samples[0]["max_mhz"]]


def _of_server(each: Server, say: Say, warnings: list[str]) -> ServerSelftest:
    release = each.release
    session = checks.Session(each.endpoint(each.policy["timeouts"]["request"]), each.name, release["task"])
    session.names = list(release["aliases"])
    passed = {}
    for name in (*BY_DEFAULT[session.task], *(_OPTIONAL if session.task == "chat" else ())):
        say(f"{each.name}: {name}")
        try:
            checks.CHECKS[name](session, {})
            passed[name] = True
        except (Fault, checks.Doubt) as error:
            passed[name] = False
            if name not in _OPTIONAL:
                warnings.append(f"{each.name}: the check {name} did not pass: {error}")
    clock = None
    if release["devices"] and generates_text(session.task):
        clock = _clock_under_load(session, release["devices"])
    kv_gib = memory.logged_cache(each.log(each.status().get("since", 0), 5000))
    return {"checks": passed, "clock": clock, "kv_gib": kv_gib, **session.figures}


def _container_sees_gpu(say: Say, warnings: list[str]) -> bool | None:
    if not gpus.pci_ids():
        return None
    try:
        warnings += images.prove_gpu({}, say).get("warnings", [])
    except HostError as error:
        warnings.append(str(error))
        return False
    return True


def job(_: JobRequest, say: Say) -> SelftestResult:
    """Try the GPU and each server. Causes go into the warnings, which the run shows and the stored report lacks."""
    warnings: list[str] = []
    sees_gpu = _container_sees_gpu(say, warnings)
    servers = {}
    for name, each in server.last_good(LOCAL).items():
        if each.is_on_demand and not each.is_awake():
            warnings.append(f"{name} is asleep, and so was not tried. `sparkfleet start --model {name}` loads it")
        elif not each.is_worker:
            servers[name] = _of_server(each, say, warnings)
    return SelftestResult(changed=False, container_sees_gpu=sees_gpu, servers=servers, warnings=warnings)
