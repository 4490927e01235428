"""Holds a script's variables, and merges the outcomes of a choice that only the host could make."""

import itertools
import re
from dataclasses import dataclass, replace

from .. import holes
from ..limits import Budget, check_count

# The name under which a script's or function's arguments are kept, as an array.
ARGUMENTS = "@"


@dataclass(frozen=True, slots=True)
class Variable:
    # A plain variable has only the key "0".
    items: dict[str, str]
    is_exported: bool = False
    is_associative: bool = False
    is_integer: bool = False

    @property
    def values(self) -> list[str]:
        return [self.items[key] for key in self.keys]

    @property
    def keys(self) -> list[str]:
        return list(self.items) if self.is_associative else sorted(self.items, key=int)


Snapshot = dict[str, Variable]
_UNSET = Variable({})
# What every login has, though no script sets it.
_OF_THE_HOST = re.compile(
    r"USER|LOGNAME|E?UID|HOSTNAME|PATH|SHELL|RANDOM|SECONDS|PPID|OLDPWD|(OS|HOST)TYPE|BASH_VERS\w+|[$!-]"
)


def numbered(values: list[str], first: int = 0) -> dict[str, str]:
    check_count(len(values))
    return {str(at): value for at, value in enumerate(values, first)}


class Variables:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.all: Snapshot = {}
        self.exports_all = False
        # For each running function, what its local variables hide.
        self.hidden: list[dict[str, Variable | None]] = []

    def find(self, name: str) -> Variable:
        if name not in self.all and _OF_THE_HOST.fullmatch(name):
            return Variable({"0": holes.hole(holes.Kind.UNKNOWN, name if name.isidentifier() else "")})
        variable = self.all.get(name, _UNSET)
        # Most uses of an array copy or sort it.
        self.budget.step(len(variable.items) // 50)
        return variable

    def get(self, name: str) -> str | None:
        return self.find(name).items.get("0")

    def set(self, name: str, value: str, key: str = "0") -> None:
        self.set_items(name, self.find(name).items | {key: value})

    def set_items(self, name: str, items: dict[str, str]) -> None:
        check_count(len(items))
        old = self.find(name)
        is_exported = old.is_exported or (self.exports_all and name.isidentifier() and name != "PWD")
        self.all[name] = Variable(items, is_exported, old.is_associative, old.is_integer)

    def make_local(self, name: str) -> None:
        if self.hidden and name not in self.hidden[-1]:
            self.hidden[-1][name] = self.all.get(name)
            self.all[name] = Variable({}, self.find(name).is_exported)

    def restore(self, earlier: dict[str, Variable | None]) -> None:
        for name, variable in earlier.items():
            self.all.pop(name, None)
            if variable is not None:
                self.all[name] = variable

    def exported(self) -> dict[str, str]:
        self.budget.step(len(self.all) // 50)
        return {name: each.items["0"] for name, each in self.all.items() if each.is_exported and "0" in each.items}

    def snapshot(self) -> Snapshot:
        self.budget.step(len(self.all) // 20)
        return dict(self.all)

    def merge(self, other: Snapshot, line: int) -> None:
        """Keeps what both outcomes agree on, and puts a hole where they differ."""
        self.budget.step(len(other) // 20)
        for name in {**self.all, **other}:
            ours, theirs = self.all.get(name, _UNSET), other.get(name, _UNSET)
            if ours is not theirs and ours != theirs:
                self.budget.step(len(ours.items) + len(theirs.items))
                self.budget.reserve(sum(map(len, [*ours.items.values(), *theirs.items.values()])))
                self.all[name] = _merged(ours, theirs, holes.undecided(line))


def _merged(ours: Variable, theirs: Variable, hole: str) -> Variable:
    either = replace(ours if ours.items else theirs, is_exported=ours.is_exported or theirs.is_exported)
    if either.is_associative or ours.is_associative != theirs.is_associative:
        keys = {**ours.items, **theirs.items}
        items = {key: keys[key] if ours.items.get(key) == theirs.items.get(key) else hole for key in keys}
        return replace(either, items=items, is_associative=True)
    first, second = ours.values, theirs.values
    if len(first) == len(second):
        values = [_merged_text(one, other, hole) for one, other in zip(first, second, strict=True)]
    else:
        values = [*_shared_start(first, second), hole]
    return replace(either, items=numbered(values))


def _merged_text(one: str, other: str, hole: str) -> str:
    """Keeps the flags that two strings of flags start with."""
    if one == other:
        return one
    return " ".join([*_shared_start(one.split(" "), other.split(" ")), hole])


def _shared_start(first: list[str], second: list[str]) -> list[str]:
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return [word for word, _ in pairs]
