"""What the switch decides, on simulated hosts."""

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import transaction, upkeep

from tests.simulation.engines import BAD, GREEDY
from tests.simulation.fleet import Fleet, Mishap, release, shared

pytestmark = pytest.mark.usefixtures("simulated_paths")

TIMED = {"speed": {"level": "fail"}}


@pytest.fixture
def fleet():
    made = Fleet()
    made.switch(release("a", 1))
    return made


def step_number(story, words, occurrence=0):
    """Find how many steps of a story pass before the one with these words."""
    fleet = Fleet()
    fleet.switch(release("a", 1))
    before = len(fleet.steps)
    story(fleet)
    return [number for number, step in enumerate(fleet.steps[before:]) if words in step][occurrence]


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_release_is_undone_and_never_started_again(fleet, fault):
    fleet.switch(bad := release("a", 2, fault))
    fleet.assert_sound()
    assert fleet.running() == {"a": "a1-none"}
    container = fleet.host.engine_of("a").container
    assert "is quarantined" in fleet.switch(bad)["error"]
    assert (fleet.host.launches.count(bad["id"]), fleet.host.engine_of("a").container) == (1, container)


@pytest.mark.parametrize(
    ("fault", "is_freed"), [("never-ready", True), ("garbage", True), ("no-start", False), ("freezes-host", False)]
)
def test_only_a_failed_check_or_time_limit_is_freed_by_a_new_policy(fleet, fault, is_freed):
    fleet.switch(release("a", 2, fault))
    fleet.assert_sound()
    fleet.switch(patient := release("a", 2, fault, timeouts={"start": 30}))
    assert fleet.host.launches.count(patient["id"]) == 1 + is_freed


def test_a_release_that_had_no_room_is_not_blamed(fleet):
    fleet.host.lacks_memory = True
    fleet.world.after(18, lambda: setattr(fleet.host, "lacks_memory", False))
    result = fleet.switch(release("a", 2))
    assert "it could not start: it needs more memory" in result["error"]
    fleet.assert_sound()
    assert fleet.state()["quarantine"] == {}


def test_only_the_models_that_differ_are_touched_and_the_set_before_is_kept(fleet):
    fleet.switch(release("a", 1), release("b", 1))
    fleet.switch(release("a", 1), release("b", 2))
    assert fleet.host.launches == ["a1-none", "b1-none", "b2-none"]
    assert fleet.state()["previous"] == {"a": "a1-none", "b": "b1-none"}
    assert fleet.history() == ["deployed"] * 3


def test_a_rollback_needs_only_the_hosts_records_and_holds_the_host(fleet):
    fleet.switch(release("a", 2))
    fleet.switch({"id": "a1-none"}, hold=True, event="rolled back")
    fleet.assert_sound()
    assert (fleet.running(), fleet.history()[-1]) == ({"a": "a1-none"}, "rolled back")
    assert fleet.state()["hold"]["by"] == "test"


def test_a_release_that_dies_in_its_soak_is_undone(fleet):
    assert fleet.switch(release("a", 2, "short-lived"), soak=10)["quarantined"]
    fleet.assert_sound()
    assert fleet.running() == {"a": "a1-none"}


def test_a_release_that_dies_while_the_next_one_starts_undoes_both(fleet):
    others = [release(name, 1) for name in "bcd"]
    assert fleet.switch(release("a", 2, "short-lived"), *others)["model"] == "a"
    assert fleet.running() == {"a": "a1-none"}


@pytest.mark.parametrize("fault", GREEDY)
def test_a_new_model_that_harms_an_unchanged_one_is_undone(fleet, fault):
    result = fleet.switch(release("a", 1), release("b", 1, fault))
    assert "a, which was serving on the same host" in result["error"]
    assert (result["model"], result["quarantined"], result["restored"]) == ("b", True, ["a"])
    fleet.assert_sound()
    assert fleet.running() == {"a": "a1-none"}


def test_a_neighbour_that_is_only_busy_or_was_wedged_before_blocks_nothing(fleet):
    engine = fleet.host.engine_of("a")
    fleet.world.after(1, lambda: setattr(engine, "busy_until", fleet.world.now + 60))
    assert "error" not in fleet.switch(release("a", 1), release("b", 1))
    engine.busy_until, engine.is_wedged = 0, True
    assert "error" not in fleet.switch(release("a", 1), release("b", 2))


@pytest.mark.parametrize("again", ["verify", "soak", "restore"])
def test_verifying_again_under_load_does_not_lower_the_speed_to_keep(again):
    fleet, first = Fleet(), release("a", 1, checks=TIMED)

    def add_load():
        fleet.host.engine_of("a").slowdown = 10

    if again == "soak":
        fleet.world.after(8, add_load)
    fleet.switch(first, soak=10)
    if again == "verify":
        add_load()
        fleet.jobs(upkeep.verify, [{}])
    if again == "restore":
        fleet.host.on_launch = lambda engine: setattr(engine, "slowdown", 10)
        fleet.switch(release("a", 2, "garbage"))
        fleet.host.on_launch = None
    assert fleet.state()["verified"]["a"]["tok_s"] == 10
    assert (
        "too slow: 10.0 tokens a second, against 100.0" in fleet.switch(release("a", 3, "slow", checks=TIMED))["error"]
    )


def test_a_commit_that_cannot_be_written_is_undone(fleet):
    fleet.plant(
        Mishap.ERROR, step_number(lambda each: each.switch(release("a", 2)), "write state.json", -2)
    )  # then its spare
    result = fleet.switch(release("a", 2))
    assert ("No space left" in result["error"], result["restored"]) == (True, ["a"])
    fleet.assert_sound()
    assert fleet.running() == {"a": "a1-none"}


def test_a_failure_after_the_commit_is_a_warning(fleet):
    fleet.plant(Mishap.ERROR, step_number(lambda each: each.switch(release("a", 2)), "remove trial"))
    result = fleet.switch(release("a", 2))
    assert "error" not in result
    assert "the release is kept, but" in result["warnings"][0]


@pytest.mark.parametrize(("seconds", "cut"), [(20, 0), (1000, 1)])
def test_open_requests_finish_first_or_else_the_report_says_so(fleet, seconds, cut):
    fleet.host.engine_of("a").busy_until = fleet.world.now + seconds
    result = fleet.switch(release("a", 2))
    assert fleet.host.cut_requests == cut
    assert ["requests still open" in each for each in result["warnings"]] == [True] * cut


def test_a_new_policy_is_verified_and_restarts_nothing(fleet):
    strict = release("a", 1, checks={"tokyo": {"prompt": "?", "expect": "Tokyo"}})
    assert "the check tokyo failed" in fleet.switch(strict)["error"]
    assert fleet.state()["verified"] == {}
    assert fleet.switch(release("a", 1, timeouts={"start": 99}))["changed"]
    fleet.assert_sound()
    assert fleet.host.launches == ["a1-none"]


def test_a_stopped_host_stays_stopped_across_a_boot_until_it_is_started(fleet):
    fleet.jobs(upkeep.stop, [{}])
    fleet.host.cut_power()
    fleet.world.run(30)
    assert fleet.running() == {}
    fleet.jobs(upkeep.start, [{}])
    fleet.assert_sound()
    assert fleet.running() == {"a": "a1-none"}


def test_a_stop_that_was_cut_short_is_finished(fleet):
    fleet.plant(Mishap.KILL, step_number(lambda each: each.jobs(upkeep.stop, [{}]), "stop sparkfleet-server"))
    fleet.jobs(upkeep.stop, [{}])
    assert fleet.running() == {}


def test_the_users_variables_outrank_those_that_sparkfleet_adds(fleet):
    fleet.switch(
        {**release("a", 2), "host_env": {"FAULT": "garbage", "LIMIT": "1800"}}, secrets={"a2-none": {"S": "x"}}
    )
    env = fleet.host.engine_of("a").env
    assert (env["FAULT"], env["LIMIT"], env["S"], env["KEY"][:3]) == ("none", "1800", "x", "sk-")


def test_no_node_stops_while_the_other_has_not_begun():
    fleet = Fleet(2)
    fleet.switch_all([[shared(release("a", 1), rank)] for rank in (0, 1)])
    (result,) = fleet.jobs(transaction.switch, [{"releases": [shared(release("a", 2), 0)]}])
    assert "two did not begin its part" in result["error"]
    fleet.assert_sound()
    assert fleet.host.launches == ["a1-none-rank0"]


def test_turning_speculation_off_is_not_too_slow():
    fleet = Fleet()
    fleet.switch({**release("a", 1, checks=TIMED), "argv": ["serve", "--speculative-config", "{}"]})
    assert "error" not in fleet.switch(release("a", 2, "slow", checks=TIMED))
