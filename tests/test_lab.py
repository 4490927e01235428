import sys

import pytest

from lab import fleet, systems, upstream
from lab.common import LabError
from lab.systems import CURRENT, OLDER


def test_a_machine_has_the_labs_system_unless_it_names_its_own():
    machines = fleet.lay_out(["older-gateway", "cpu", "older-bare-5090", "current-rtx-5090"], CURRENT)
    assert [(each.name, each.system, each.kind, each.stage) for each in machines] == [
        ("lab-01", CURRENT, "cpu", "host"),
        ("lab-02", OLDER, "bare-5090", "bare"),
        ("lab-03", CURRENT, "rtx-5090", "host"),
        ("lab-gw", OLDER, "bare-cpu", "bare"),
    ]


def test_an_unknown_machine_or_system_is_refused(monkeypatch):
    with pytest.raises(LabError, match="no machine 'newest-cpu'"):
        fleet.lay_out(["newest-cpu"], OLDER)
    monkeypatch.setenv("LAB_SYSTEM", "newest")
    with pytest.raises(LabError, match="older or current"):
        systems.chosen()


def test_upstream_tells_refused_from_unchecked(monkeypatch):
    script = "import sys; print(sys.argv[-1], file=sys.stderr); sys.exit({'good': 0, 'moved': 77}.get(sys.argv[-1], 2))"
    monkeypatch.setattr(upstream.recipes, "vllm_parse", lambda: script)
    commands = {word: ["vllm", "serve", word] for word in ("good", "moved", "--gone")}
    report = upstream.judge_vllm(sys.executable, "vLLM", commands)
    assert (report.accepted, report.refused, report.unchecked) == (1, {"--gone": "--gone"}, {"moved": "moved"})


def test_upstream_fails_on_a_dry_parse_that_accepts_anything(monkeypatch):
    monkeypatch.setattr(upstream.recipes, "vllm_parse", lambda: "pass")
    with pytest.raises(LabError, match="checks nothing"):
        upstream.judge_vllm(sys.executable, "vLLM", {"good": ["vllm", "serve", "m"]})
