"""Models on demand: the plan, the rule for turns, and simulated hosts on which each step of a swap fails."""

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.access import ADMITTED
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.dispatch import USED_NOTE, WANTED_NOTE
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import server, turns, upkeep
from hypothesis import given
from hypothesis import strategies as st

from tests.simulation.fleet import BRIEF_MISHAPS, Fleet, release
from tests.simulation.world import TICK
from tests.support import PLAIN, QWEN, rendered, reviewed

pytestmark = pytest.mark.usefixtures("simulated_paths")


def lazy(name, version=1, fault="none", share=1.0, idle_seconds=0):
    made = release(name, version, fault)
    made["policy"]["on_demand"] = {"idle_seconds": idle_seconds, "room": {"0": share}, "limit": 0}
    return {**made, "policy_id": f"on demand {share}"}


A, B, C = map(lazy, "abc")


class Town(Fleet):
    """A host with its caretaker, and clients that behave as a gateway makes them."""

    def __init__(self, *releases, at_most=1):
        super().__init__()
        self.host.take_care(probation_hours=12)
        self.host.on_launch = lambda _: self.require_room(at_most)
        assert "error" not in self.switch(*releases)
        self.world.run(3)
        self.host.launches.clear()
        self.answers = []

    def require_room(self, at_most):
        assert sum("on_demand" in each.release["policy"] for each in self.host.engines.values()) <= at_most

    def door(self, name):
        lines = [line.split() for line in self.host.files.get(str(ADMITTED), "").splitlines()]
        return next(((words[1], int(words[2]), words[-1]) for words in lines if words[0] == name), ("", 0, ""))

    def request(self, name, seconds=0.2, patience=240):
        """Ask in a client's own thread. Returns how it went."""
        deadline, failed_at = self.world.now + patience, self.door(name)[2]
        while self.world.now < deadline:
            state, port, last_failure = self.door(name)
            if state == "open" and (engine := self.host.engine_of(name)):
                self.host.door_notes[USED_NOTE, port] = self.world.now
                engine.busy_until = max(engine.busy_until, self.world.now + seconds)
                self.world.sleep(seconds)
                return "answered"
            if state == "failed" or (state and failed_at not in ("", last_failure)):
                return "failed"
            # A gateway would repeat it all through the tick.
            self.host.door_notes[WANTED_NOTE, port] = self.world.now + TICK
            self.world.sleep(TICK)
        return "left"

    def client(self, *names, **how):
        def work():
            for name in names:
                self.answers.append((name, self.request(name, **how)))

        self.world.spawn(work)

    def ask(self, *names, **how):
        before = len(self.answers)
        self.client(*names, **how)
        assert self.world.run(1000, lambda: len(self.answers) == before + len(names))
        return [outcome for _, outcome in self.answers[before:]]


def test_they_are_verified_one_at_a_time_and_then_sleep_beside_the_model_that_is_always_on():
    town = Town(A, B, release("d", 1))
    assert (list(town.running()), set(town.state()["verified"])) == (["d"], {"a", "b", "d"})
    assert town.host.enabled == {"sparkfleet-server@d.service"}
    assert (town.door("a")[0], server.last_good(town.host.observer)["a"].health()) == ("room", "asleep")
    assert town.ask("a", "b", "a") == ["answered"] * 3
    assert (sorted(town.running()), town.door("b")[0]) == (["a", "d"], "asleep")
    assert town.switch(A, B, release("d", 1))["changed"] is False


def test_the_least_recently_used_gives_way():
    town = Town(*(lazy(name, share=0.5) for name in "abc"), at_most=2)
    town.ask("a", "b", "a")
    town.world.run(2)
    town.ask("c")
    assert sorted(town.running()) == ["a", "c"]


def test_two_clients_take_turns_and_no_stream_is_cut():
    town = Town(A, B)
    town.client(*"a" * 100, seconds=1)
    town.client(*"b" * 100, seconds=1)
    town.world.run(100)
    served = [name for name, _ in town.answers]
    assert (min(map(served.count, "ab")) > 30, 6 <= len(town.host.launches) <= 10) == (True, True)
    assert town.host.cut_requests == 0


def test_a_long_stream_is_waited_for_and_a_client_that_has_left_starts_nothing():
    town = Town(A, B)
    town.client("a", seconds=100)
    town.world.run(5)
    assert town.ask("b", patience=30) == ["left"]
    town.world.run(120)
    assert (town.host.launches, town.door("a")[0], town.host.cut_requests) == ([A["id"]], "open", 0)


def test_an_idle_model_is_stopped_and_its_probation_counts_only_what_it_served():
    town = Town(lazy("a", idle_seconds=60))
    town.ask("a")
    town.world.run(55)
    assert list(town.running()) == ["a"]
    town.world.run(300)
    assert town.running() == {}
    assert 60 < server.last_good(town.host.observer)["a"].served_seconds() < 66


def test_a_failing_start_is_told_at_once_spends_the_budget_and_is_tried_again_later():
    town = Town(A, B)
    town.host.on_launch = lambda engine: engine.name == "a" and setattr(engine, "fault", "no-start")
    began = town.world.now
    assert town.ask(*"aaaaa") == ["failed"] * 5
    assert (town.world.now - began < 20, town.host.launches) == (True, [A["id"]] * 4)
    assert (server.last_good(town.host.observer)["a"].health(), town.ask("b")) == ("down", ["answered"])
    town.host.on_launch = None
    town.world.run(130)
    assert town.ask("a") == ["answered"]


def test_a_release_that_crashes_in_use_is_given_up_for_the_one_before():
    town = Town(A)
    town.switch(lazy("a", 2, "crashes-late"))
    for _ in range(2):
        town.ask("a")
        town.world.run(50)
    assert (town.state()["last_good"], town.ask("a")) == ({"a": A["id"]}, ["answered"])


def test_on_demand_can_be_turned_on_and_off_and_a_model_started_or_stopped_by_name():
    town = Town(release("a", 1), B)
    town.switch(A, B)
    assert (town.running(), town.host.enabled) == ({}, set())
    town.ask("a")
    town.jobs(upkeep.start, [{"model": "b"}])
    assert (list(town.running()), town.door("b")[0]) == (["b"], "open")
    town.jobs(upkeep.stop, [{"model": "b"}])
    assert (town.running(), town.ask("b")) == ({}, ["answered"])
    town.jobs(upkeep.stop, [{}])
    assert (town.ask("a", patience=5), town.running()) == (["left"], {})
    town.jobs(upkeep.start, [{}])
    town.switch(release("a", 1), B)
    assert (list(town.running()), town.ask("b")) == (["a"], ["answered"])


STORIES = {
    "a swap": lambda town: town.ask("b", patience=30),
    "a rollout": lambda town: town.switch(A, lazy("b", 2)),
    "a rollout that is undone": lambda town: town.switch(A, lazy("b", 2, "garbage")),
}


@pytest.mark.parametrize("mishap", BRIEF_MISHAPS, ids=lambda each: each.name)
@pytest.mark.parametrize("story", STORIES)
def test_whichever_step_fails_every_model_is_usable_afterwards(story, mishap):
    def begun():
        town = Town(A, B)
        town.ask("a")
        return town, len(town.steps)

    rehearsal, before = begun()
    STORIES[story](rehearsal)
    assert len(rehearsal.steps) - before > 10
    for step in range(len(rehearsal.steps) - before):
        town, before = begun()
        town.plant(mishap, step)
        STORIES[story](town)
        town.planted.clear()
        assert town.world.run(120, lambda town=town: town.host.is_on and not town.state()["attempt"])
        town.world.run(25)
        assert town.ask("b", "a", patience=60) == ["answered"] * 2, town.steps[before + step]
        assert "garbage" not in str(town.state()["last_good"])


shares = st.dictionaries(st.sampled_from("01"), st.sampled_from([0.2, 0.5, 0.8, 1.0]), min_size=1)


@given(shares, st.lists(st.tuples(shares, st.floats(0, 99)), max_size=5), st.integers(0, 3))
def test_those_that_are_chosen_always_make_enough_room(room, others, limit):
    def terms(own):
        return {"room": own, "limit": limit, "idle_seconds": 0}

    tenants = [turns.Tenant(str(at), terms(own), 4, 0, unused, False) for at, (own, unused) in enumerate(others)]
    leaving = turns.in_the_way(terms(room), tenants)
    assert turns.has_room(terms(room), [each.terms for each in tenants if each not in leaving])
    assert bool(leaving) != turns.has_room(terms(room), [each.terms for each in tenants])


def with_share(share, **more):
    return {**QWEN, "args": {"gpu-memory-utilization": share, "max-model-len": 8192}, **more}


def test_only_those_that_are_always_on_and_the_largest_on_demand_have_to_fit():
    models = {"m": with_share(0.35), "a": with_share(0.4, on_demand=True), "b": with_share(0.45, on_demand=True)}
    host, findings = reviewed(None, models=models, open_to_lan=True)
    assert not findings.failed, findings.text()
    assert 0.5 < host.models["a"].room["0"] < host.models["b"].room["0"] <= 1
    assert "m and b together" in reviewed(None, models=models | {"b": with_share(0.7, on_demand=True)})[1].text()


@pytest.mark.parametrize(("variables", "share"), [({}, 1), ({"on_demand_limit": 3}, 0.33)])
def test_with_an_unknown_fit_one_runs_at_a_time_unless_a_limit_says_more(variables, share):
    assert reviewed({**PLAIN, "on_demand": True}, hardware="cpu", **variables)[0].models["m"].room == {"0": share}


def test_on_demand_is_no_part_of_a_releases_id():
    always, on_demand = rendered(PLAIN), rendered({**PLAIN, "on_demand": True, "idle_minutes": 5})
    assert (always["id"], always["policy_id"] != on_demand["policy_id"]) == (on_demand["id"], True)


@pytest.mark.parametrize(
    ("entry", "variables", "said"),
    [
        ({**QWEN, "nodes": 2}, {}, "spans hosts, and so cannot be on_demand"),
        ({"engine": "external"}, {}, "sparkfleet cannot start"),
        (QWEN, {"tokios": {"pairing_code": "x"}}, "Set sparkfleet_tokios.gateway_key"),
        (QWEN, {}, "only a request through a gateway starts it"),
    ],
)
def test_what_cannot_start_on_demand_is_told_why(entry, variables, said):
    assert said in reviewed({**entry, "on_demand": True}, hosts=2, **variables)[1].text()
