"""After any sequence of rollouts, faults and reboots, a host serves a verified set and its records agree."""

from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import upkeep
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.simulation.engines import BAD, GREEDY
from tests.simulation.fleet import BRIEF_MISHAPS, Fleet, release

RELEASES = st.tuples(st.integers(1, 3), st.sampled_from(["none"] * 9 + [*BAD, *GREEDY]))
SETS = st.dictionaries(st.sampled_from("abc"), RELEASES, max_size=3)
MISHAPS = st.none() | st.tuples(st.sampled_from(BRIEF_MISHAPS), st.integers(0, 70))
# The budget has tests of its own.
TIRELESS = {"restarts": 1000}


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.fleet = Fleet()
        self.host = self.fleet.host
        # The sets that the host may be serving.
        self.expected = [{}]

    def switch(self, releases, mishap, **options):
        fleet, before = self.fleet, self.fleet.state()["last_good"]
        target = {each["id"][0]: each["id"] for each in releases}
        if mishap:
            fleet.plant(*mishap)
        result = fleet.switch(*releases, **options)
        was_struck = bool(mishap) and not fleet.planted
        fleet.planted.clear()
        if result is None:
            self.expected = [before, target]
        else:
            self.expected = [before if "error" in result else target]
        if was_struck and result and (result.get("restore_error") or result.get("warnings")):
            # It has said that something is left to do, which the next run does.
            stored = [{"id": each} for each in fleet.state()["last_good"].values()]
            assert "error" not in fleet.switch(*stored)
        return result, was_struck

    @precondition(lambda self: not self.fleet.state()["stopped"])
    @rule(chosen=SETS, mishap=MISHAPS, retry=st.booleans(), soak=st.sampled_from([0, 2]))
    def roll_out(self, chosen, mishap, retry, soak):
        releases = [release(name, *each, watchdog=TIRELESS) for name, each in chosen.items()]
        if any(fault in GREEDY for _, fault in chosen.values()):
            # A greedy release can pass alone, and would then harm the others at each restart. So its set has to fail.
            releases.append(release("z", 1, "garbage"))
        launched = len(self.host.launches)
        result, was_struck = self.switch(releases, mishap, retry=retry, soak=soak)
        self.fleet.come_to_rest()
        for release_id in self.host.launches[launched:]:
            if release_id.endswith(BAD) and not was_struck:
                assert release_id in self.fleet.state()["quarantine"]
        if retry and not was_struck and all(fault == "none" for _, fault in chosen.values()):
            assert "error" not in result

    @precondition(lambda self: self.fleet.state()["previous"] and not self.fleet.state()["stopped"])
    @rule(mishap=MISHAPS)
    def roll_back(self, mishap):
        self.switch([{"id": each} for each in self.fleet.state()["previous"].values()], mishap, hold=True)

    @rule()
    def reboot(self):
        self.host.cut_power()

    @rule(name=st.sampled_from("abc"), freezes=st.booleans())
    def fail_an_engine(self, name, freezes):
        if engine := self.host.engine_of(name):
            engine.is_frozen = True
            if not freezes:
                engine.exit(1)
            assert self.fleet.world.run(300, lambda: engine.exit_status is not None)

    @rule(name=st.sampled_from("abc"))
    def saturate_an_engine(self, name):
        if engine := self.host.engine_of(name):
            engine.busy_until = self.fleet.world.now + 200
            self.fleet.world.run(200)
            assert engine.exit_status is None

    @rule(job=st.sampled_from([upkeep.stop, upkeep.start, upkeep.start, upkeep.unhold]))
    def operate(self, job):
        assert "error" not in self.fleet.jobs(job, [{}])[0]

    @invariant()
    def serves_a_verified_set(self):
        self.fleet.assert_sound()
        assert self.fleet.state()["last_good"] in self.expected

    @initialize(chosen=st.sets(st.sampled_from("abc")))
    def deploy(self, chosen):
        self.switch([release(name, 1, watchdog=TIRELESS) for name in sorted(chosen)], None)


def test_any_history(simulated_paths):
    run_state_machine_as_test(History, settings=settings(max_examples=40, stateful_step_count=12))
