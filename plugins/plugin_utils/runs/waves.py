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
    # How many replicas of its models may switch together: a number or a share.
    batch_size: str = "1"


@dataclass
class Schedule:
    waves: list[list[str]]
    canaries: list[str]

    def __str__(self) -> str:
        """Give the order in a line, or nothing if there is only one wave."""
        labels = {host: f"{host} (canary)" for host in self.canaries}
        turns = [", ".join(labels.get(host, host) for host in wave) for wave in self.waves]
        return f"Order: {'; then '.join(turns)}" if len(turns) > 1 else ""


def _batch_limit(batch_size: str, replicas: int) -> int:
    if batch_size.endswith("%"):
        return max(1, math.floor(replicas * int(batch_size[:-1]) / 100))
    return int(batch_size)


def _are_partners(one: Member, other: Member) -> bool:
    return one.switches and other.switches and (one.name in other.partners or other.name in one.partners)


def _teams(members: list[Member]) -> list[list[Member]]:
    """Group the hosts that have to switch together. The host that serves comes first, and stands for its team."""
    teams: list[list[Member]] = []
    for member in members:
        joined = [team for team in teams if any(_are_partners(member, each) for each in team)]
        teams = [team for team in teams if team not in joined]
        teams.append([*(each for team in joined for each in team), member])
    return [sorted(team, key=lambda each: not (each.stops or each.wants)) for team in teams]


def _as_one(team: list[Member]) -> Member:
    first = team[0]
    merged = Member(first.name, first.kind, first.switches, batch_size=first.batch_size)
    for member in team:
        merged.healthy |= member.healthy
        merged.stops |= member.stops
        merged.wants |= member.wants
    return merged


class _Queue:
    """The hosts that have yet to switch, and what every host serves by then."""

    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self.pending = [member for member in members if member.switches]
        self.serving = {member.name: set(member.healthy) for member in members}
        first_of_kind: dict[tuple[str, frozenset[str]], str] = {}
        for member in self.pending:
            if member.stops:
                first_of_kind.setdefault((member.kind, frozenset(member.stops)), member.name)
        self.canaries = list(first_of_kind.values())

    def _leaves_a_replica(self, member: Member, wave: list[Member]) -> bool:
        busy = {member.name, *(other.name for other in wave)}
        for model in member.stops:
            up = any(model in models for name, models in self.serving.items() if name not in busy)
            coming = any(model in other.wants for other in self.pending if other is not member)
            going = any(model in other.stops and model in member.wants for other in wave)
            if not up and (coming or going):
                return False
        return True

    def _limit(self, member: Member) -> int:
        """Say how many replicas of a member's models may switch together: the least that any of them allows."""
        replicas = [other for other in self.members if other.wants & member.stops]
        return min(_batch_limit(each.batch_size, len(replicas)) for each in (member, *replicas))

    def _fits(self, member: Member, wave: list[Member]) -> bool:
        if not member.stops:
            return True  # it has nothing to lose
        sharing = [other for other in wave if other.stops & member.stops]
        if member.name in self.canaries:
            return not sharing and self._leaves_a_replica(member, wave)
        if any(other.name in self.canaries for other in self.pending):
            return False
        return len(sharing) < self._limit(member) and self._leaves_a_replica(member, wave)

    def next_wave(self) -> list[str]:
        wave: list[Member] = []
        for member in sorted(self.pending, key=lambda member: (bool(member.stops), member.name not in self.canaries)):
            if self._fits(member, wave):
                wave.append(member)
        # If none is safe to take, the first one's turn says why.
        wave = wave or self.pending[:1]
        for member in wave:
            self.pending.remove(member)
            self.serving[member.name] = member.wants
        return [member.name for member in wave]


def schedule(members: list[Member]) -> Schedule:
    """Order the hosts that switch. Partners go as one, and next to each other, so that few forks cannot part them."""
    teams = {team[0].name: team for team in _teams(members)}
    queue = _Queue([_as_one(team) for team in teams.values()])
    waves = []
    while queue.pending:
        waves.append([member.name for name in queue.next_wave() for member in teams[name]])
    return Schedule(waves, queue.canaries)
