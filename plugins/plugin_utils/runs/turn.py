"""A host's turn in a rollout, which must not take down a model's last healthy replica."""

from ...module_utils.contract.state import WELL, ServerSurvey
from ..access.network import offered
from .state import Run
from .terms import STOPS, Phase

MAX_WITNESSES = 5


def healthy(servers: dict[str, ServerSurvey]) -> set[str]:
    return {model for model, server in offered(servers).items() if server["health"] in WELL}


def switching_stops(run: Run, host: str) -> set[str]:
    """Name the healthy models that a host's switch takes down."""
    verbs = run.work_of(host)["changes"]
    return {model for model in healthy(run.servers(host)) if verbs.get(model) in STOPS}


def preparing_stops(run: Run, host: str) -> set[str]:
    """Name the healthy models that preparing a host takes down, which are all or none."""
    disrupts = any(steps.get("disrupts") for steps in run.work_of(host)["steps"].values())
    return healthy(run.servers(host)) if disrupts else set()


def maintenance_stops(run: Run, host: str) -> set[str]:
    return healthy(run.servers(host))


# What a host's turn takes down, in each phase that has turns.
STOPPED_IN = {Phase.PREPARE: preparing_stops, Phase.SWITCH: switching_stops, Phase.MAINTAIN: maintenance_stops}


class Turn:
    """Says whether a host may stop its servers now. A witness is another replica that is asked how it is."""

    def __init__(self, run: Run, host: str, phase: Phase) -> None:
        self.host, self.fleet = host, run.fleet
        self.wave = next((wave for wave in run.order.read()["phases"][phase] if host in wave), [host])
        # Marks the sightings that were made for this turn, and so are fresh.
        self.name = f"{phase} {self.wave[0]}"
        self.models = sorted(STOPPED_IN[phase](run, host))
        self.sightings = run.sightings.all() if self.models else {}
        self.losses = run.losses.all() if self.models else {}

    def _should_serve(self, host: str, model: str) -> bool:
        if host in self.losses:
            return not self.fleet["rules"][host]["may_be_off"]
        sighting = self.sightings.get(host)
        return bool(sighting and model in offered(sighting["servers"]) and not sighting["state"]["stopped"])

    def replicas(self, model: str) -> list[str]:
        """Name the other hosts that should be serving a model: not those yet to be deployed, or off on purpose."""
        others = [host for host, wanted in self.fleet["wants"].items() if model in wanted and host not in self.wave]
        return sorted(host for host in others if self._should_serve(host, model))

    def exposed(self) -> list[str]:
        """Name the models that have replicas, none of which has been seen healthy during this turn."""
        fresh = {host: healthy(each["servers"]) for host, each in self.sightings.items() if each["turn"] == self.name}
        found = []
        for model in self.models:
            others = self.replicas(model)
            if others and not any(model in fresh.get(host, ()) for host in others):
                found.append(model)
        return found

    def witnesses(self) -> list[str]:
        """Name the hosts to ask, likeliest first."""
        found: list[str] = []
        for model in self.exposed():
            reachable = [host for host in self.replicas(model) if host in self.sightings]
            reachable.sort(key=lambda host: model not in healthy(self.sightings[host]["servers"]))
            found += reachable[:MAX_WITNESSES]
        return list(dict.fromkeys(found))

    def danger(self) -> str:
        """Say of which model the host has the last healthy replica, if of any."""
        exposed = self.exposed()
        if not exposed:
            return ""
        others = ", ".join(self.replicas(exposed[0]))
        return f"it has the last healthy replica of {exposed[0]}, as {others} should be serving it and is not"

    def outages(self) -> list[str]:
        """Name the models that it restarts, and that have no other replica."""
        return [model for model in self.models if not self.replicas(model) and model in self.fleet["wants"][self.host]]
