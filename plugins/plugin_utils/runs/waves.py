"""The order of a rollout: which hosts switch together, and which must wait for which."""

import math
from dataclasses import dataclass, field


@dataclass
class Member:
    """A host that switches, or a replica of one that does."""

    name: str
    kind: str = ""
    switches: bool = False
    # Model names: those that it serves now, those of them that its switch stops, and those that it is to serve.
    healthy: set[str] = field(default_factory=set)
    stops: set[str] = field(default_factory=set)
    wants: set[str] = field(default_factory=set)
    # Hosts with which it shares a model.
    partners: set[str] = field(default_factory=set)


@dataclass
class Schedule:
    waves: list[list[str]]
    canaries: list[str]


def _batch_limit(batch_size: str, replicas: int) -> int:
    return max(1, math.floor(replicas * int(batch_size[:-1]) / 100)) if batch_size.endswith("%") else int(batch_size)


def _teams(members: list[Member]) -> list[list[Member]]:
    teams: list[list[Member]] = []
    for member in members:
        joined = [
            team
            for team in teams
            if member.switches
            and any(each.switches and (each.name in member.partners or member.name in each.partners) for each in team)
        ]
        teams = [team for team in teams if not any(team is each for each in joined)]
        teams.append([*(each for team in joined for each in team), member])
    # The host that serves stands for its team.
    return [sorted(team, key=lambda each: not (each.stops or each.wants)) for team in teams]


def schedule(members: list[Member], batch_size: str) -> Schedule:
    """Hosts that share a model go as one, and next to each other, so that few forks cannot part them."""
    teams = {team[0].name: team for team in _teams(members)}
    merged = [
        Member(
            name,
            team[0].kind,
            team[0].switches,
            *({model for each in team for model in getattr(each, key)} for key in ("healthy", "stops", "wants")),
        )
        for name, team in teams.items()
    ]
    order = _schedule(merged, batch_size)
    return Schedule([[each.name for name in wave for each in teams[name]] for wave in order.waves], order.canaries)


def _schedule(members: list[Member], batch_size: str) -> Schedule:
    pending = [member for member in members if member.switches]
    first_of_kind: dict[tuple[str, frozenset[str]], str] = {}
    for member in pending:
        if member.stops:
            first_of_kind.setdefault((member.kind, frozenset(member.stops)), member.name)
    canaries = list(first_of_kind.values())
    serving = {member.name: set(member.healthy) for member in members}

    def leaves_a_replica(member: Member, wave: list[Member]) -> bool:
        busy = {member.name, *(other.name for other in wave)}
        for model in member.stops:
            up = any(model in models for name, models in serving.items() if name not in busy)
            coming = any(model in other.wants for other in pending if other is not member)
            going = any(model in other.stops and model in member.wants for other in wave)
            if not up and (coming or going):
                return False
        return True

    def fits(member: Member, wave: list[Member]) -> bool:
        sharing = [other for other in wave if other.stops & member.stops]
        if not member.stops:
            return True  # it has nothing to lose
        if member.name in canaries:
            return not sharing and leaves_a_replica(member, wave)
        replicas = sum(bool(other.wants & member.stops) for other in members)
        tried = not any(other.name in canaries for other in pending)
        return tried and len(sharing) < _batch_limit(batch_size, replicas) and leaves_a_replica(member, wave)

    waves = []
    while pending:
        wave: list[Member] = []
        for member in sorted(pending, key=lambda member: (bool(member.stops), member.name not in canaries)):
            if fits(member, wave):
                wave.append(member)
        # If none is safe to take, the gate before its switch says why.
        for member in (wave := wave or pending[:1]):
            pending.remove(member)
            serving[member.name] = member.wants
        waves.append([member.name for member in wave])
    return Schedule(waves, canaries)
