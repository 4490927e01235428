"""What is known of engines' logs: the rules of data/diagnoses.yml, and the signs of data/log_signs.yml."""

import enum
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .. import kit
from .lines import Line


class Counts(enum.Enum):
    """When a line that a rule matches is reported."""

    AS_FAILURE = "as-failure"
    ALWAYS = "always"
    AS_LAST_RESORT = "as-last-resort"


@dataclass(frozen=True)
class Rule:
    match: re.Pattern[str]
    cause: str
    advice: str
    inside: re.Pattern[str]
    counts: Counts


@dataclass(frozen=True)
class Known:
    """A rule, applied to the line that it matched."""

    rule: Rule
    line: Line
    cause: str
    advice: str


@dataclass(frozen=True)
class Forewarning:
    warning: re.Pattern[str]
    explains: re.Pattern[str]


@dataclass(frozen=True)
class Signs:
    """One pattern for each list in data/log_signs.yml, which says what they mean."""

    start: re.Pattern[str]
    progress: re.Pattern[str]
    ready: re.Pattern[str]
    served: re.Pattern[str]
    understated: re.Pattern[str]
    death: re.Pattern[str]
    harmless: re.Pattern[str]
    echo: re.Pattern[str]
    vague: re.Pattern[str]
    crash: re.Pattern[str]
    fatal: re.Pattern[str]
    complaint: re.Pattern[str]
    opener: re.Pattern[str]
    telling: re.Pattern[str]


@functools.cache
def rules() -> tuple[Rule, ...]:
    return tuple(
        Rule(
            match=re.compile(rule["match"]),
            cause=rule["cause"],
            advice=rule["advice"],
            inside=re.compile(rule.get("inside", "")),
            counts=Counts(rule.get("counts", Counts.AS_FAILURE)),
        )
        for rule in kit.data("diagnoses")["rules"]
    )


@functools.cache
def standing_rules() -> tuple[Rule, ...]:
    """List the rules that apply to a line of any level."""
    return tuple(rule for rule in rules() if rule.counts is not Counts.AS_FAILURE)


@functools.cache
def forewarnings() -> tuple[Forewarning, ...]:
    listed = kit.data("diagnoses")["forewarnings"]
    return tuple(Forewarning(re.compile(each["warning"]), re.compile(each["explains"])) for each in listed)


@functools.cache
def signs() -> Signs:
    return Signs(**{name: re.compile("|".join(patterns)) for name, patterns in kit.data("log_signs").items()})


def look_up(among: Sequence[Rule], lines: Sequence[Line], frames: str = "") -> Known | None:
    """Apply the first rule that matches one of an event's lines."""
    for rule in among:
        for line in lines:
            if (match := rule.match.search(line.message)) and rule.inside.search(frames):
                groups = match.groupdict()
                return Known(rule, line, rule.cause.format(**groups), rule.advice.format(**groups))
    return None
