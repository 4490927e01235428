"""Each step of a switch, and of the supervisors that it starts, fails in turn in each way."""

import pytest

from tests.simulation.fleet import BRIEF_MISHAPS, Fleet, Mishap, release, shared

pytestmark = pytest.mark.usefixtures("simulated_paths")

A1, A2, B1, C1 = release("a", 1), release("a", 2), release("b", 1), release("c", 1)
BAD_A, BAD_B = release("a", 2, "garbage"), release("b", 2, "no-start")


def pair(whole):
    return [[shared(whole, 0)], [shared(whole, 1)]]


# Each host's releases before, those that the switch is to bring, and whether it should keep them.
STORIES = {
    "a first deployment": ([[]], [[A1]], True),
    "one model changes": ([[A1]], [[A2]], True),
    "one model turns bad": ([[A1]], [[BAD_A]], False),
    "one changes, one goes, one comes": ([[A1, B1]], [[A2, C1]], True),
    "the second of two turns bad, beside a third": ([[A1, B1, C1]], [[A2, BAD_B, C1]], False),
    "two nodes change": (pair(A1), pair(A2), True),
    "two nodes turn bad": (pair(A1), pair(BAD_A), False),
}


def ids(sets):
    return [{each["name"]: each["id"] for each in releases} for releases in sets]


def deployed(sets):
    fleet = Fleet(len(sets))
    fleet.switch_all(sets)
    return fleet


def last_good(fleet):
    return [fleet.state(host)["last_good"] for host in fleet.hosts]


@pytest.mark.parametrize("story", STORIES)
def test_with_no_mishap_a_good_set_is_kept_and_a_bad_one_undone(story):
    old, new, is_good = STORIES[story]
    fleet = deployed(old)
    results = fleet.switch_all(new)
    fleet.assert_sound()
    assert last_good(fleet) == ids(new if is_good else old)
    assert ["error" not in result for result in results] == [is_good] * len(new)
    assert len(fleet.state()["quarantine"]) == (not is_good)


def has_left_work(fleet, story, results):
    """Say whether the mishap left something for the next run. That is allowed only where a result says so."""
    old, new, is_good = STORIES[story]
    if len(old) == 2 and is_good and last_good(fleet) == [ids(new)[0], ids(old)[1]]:
        # The documented gap: the worker was struck between its leader's verdict and its own record of it.
        assert results[1] is None or "error" in results[1]
        return True
    return any(result and (result.get("restore_error") or result.get("warnings")) for result in results)


def check_aftermath(fleet, story, mishap, results):
    old, new, is_good = STORIES[story]
    for host, result, before, after in zip(fleet.hosts, results, ids(old), ids(new), strict=True):
        if result:
            assert fleet.state(host)["last_good"] == (before if "error" in result else after)
    if is_good and mishap is Mishap.ERROR and len(old) == 1:
        assert fleet.state()["quarantine"] == {}, "a release was blamed for the host's failure"
    if has_left_work(fleet, story, results):
        assert mishap is not Mishap.POWER_CUT or len(old) == 2
        fleet.world.run(10)
        again = fleet.switch_all(new if is_good else old, retry=True)
        assert [result.get("error") for result in again] == [None] * len(old)
    fleet.assert_sound()
    assert last_good(fleet) in ([ids(old), ids(new)] if is_good else [ids(old)])


@pytest.mark.parametrize("mishap", BRIEF_MISHAPS, ids=lambda each: each.value)
@pytest.mark.parametrize("story", STORIES)
def test_whichever_step_is_struck_the_hosts_serve_the_old_set_or_the_new(story, mishap):
    old, new, _ = STORIES[story]
    rehearsal = deployed(old)
    before = len(rehearsal.steps)
    rehearsal.switch_all(new)
    steps = rehearsal.steps[before:]
    assert len(steps) > 15
    for number, step in enumerate(steps):
        fleet = deployed(old)
        fleet.plant(mishap, after_steps=number)
        try:
            results = fleet.switch_all(new)
            assert not fleet.planted
            check_aftermath(fleet, story, mishap, results)
        except AssertionError as error:
            error.add_note(f"{mishap.value} at step {number}: {step}\n" + "\n".join(fleet.steps[before:]))
            raise
