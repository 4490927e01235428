"""Which host a gateway asks to start a model on demand."""

import time
from unittest import mock

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.dispatching.waking import Waker
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.dispatching.wire import Refusal


class Doors:
    """Front doors in these states. One that is asked to start the model has it at once, unless it is `broken`."""

    def __init__(self, states, broken=()):
        self.states, self.broken, self.woken = dict(states), broken, []

    def replicas(self):
        return {"m": dict.fromkeys(self.states, False)}

    def ask(self, host, path, headers):
        if headers["x-sparkfleet-demand"] == "wake":
            self.woken.append(host)
            self.states[host] = "failed" if host in self.broken else "open"
        return {"state": self.states[host], "failed_at": "0"}


def awaited(doors):
    return Waker(doors).await_host("m", mock.Mock(), time.monotonic() + 5)


@pytest.mark.parametrize(
    ("states", "chosen"),
    [
        ({"a": "room", "b": "open", "c": "loading"}, "b"),
        ({"a": "room", "b": "asleep", "c": "loading"}, "c"),
        ({"a": "asleep", "b": "room"}, "b"),
        ({"a": "failed", "b": "switching", "c": "asleep"}, "c"),
    ],
)
def test_it_wakes_only_the_host_that_will_answer_soonest(states, chosen):
    assert (awaited(doors := Doors(states)), doors.woken) == (chosen, [chosen])


def test_a_failed_start_is_tried_on_the_next_host_and_told_when_none_is_left():
    assert awaited(Doors({"a": "room", "b": "asleep"}, broken=["a"])) == "b"
    with pytest.raises(Refusal) as refused:
        awaited(Doors({"a": "room"}, broken=["a"]))
    assert "failed to start" in refused.value.body
