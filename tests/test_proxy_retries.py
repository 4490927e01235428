"""Which failed requests real HAProxy tries on another replica."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import rig as rigging
from lab.standins import fake_engine
from tests.test_proxy import KEYS, ask, send, sizes


class Handler(fake_engine.Handler):
    def complete(self, request):
        """A request's `poison` kills any engine: at once, or after a 500 as vLLM dies. Or it only fails."""
        if not (poison := request.get("poison")):
            return super().complete(request)
        self.server.poisoned += 1
        if poison != "fails":
            self.server.ready_at = time.monotonic() + 1000
        self.close_connection = True
        return None if poison == "drops" else self.reply(500, {"error": {"message": "the engine's own words"}})


@pytest.fixture
def rig():
    servers = [fake_engine.Engine(fake_engine.parse(["--fake-slots", "99"]), rigging.ENGINE_KEY) for _ in range(2)]
    for server in servers:
        server.RequestHandlerClass, server.poisoned = Handler, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    running = rigging.Rig({"one": {"smol": servers[0].server_port}, "two": {"smol": servers[1].server_port}}, KEYS)
    running.servers = servers
    yield running
    running.stop()
    for server in servers:
        server.shutdown()


@sizes
def test_a_request_that_a_healthy_replica_fails_is_answered_by_another(rig, padding):
    rig.servers[0].fault = "errors"
    note = rig.doors["one"].folder / f"failed-{rig.servers[0].server_port}"

    def answered_by(number):
        reply = send(rig, ask(padding=padding, messages=[{"role": "user", "content": f"France {number}"}]))
        return reply.status, reply.headers["x-sparkfleet-replica"]

    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(answered_by, range(12))
        rigging.wait_for("the door's note", note.exists, 10)
        rig.admit("one", "draining")  # as the supervisor does when its own probe fails
        assert set(answers) == {(200, "two")}


@pytest.mark.parametrize("broken", [0, 1])
@pytest.mark.parametrize("state", ["closed", "dead"])
def test_a_request_reaches_the_last_good_replica_even_if_that_has_more_than_its_share(rig, broken, state):
    name, other = ("two", "one") if broken else ("one", "two")
    rig.admit(name, "closed")
    endless = [{"role": "user", "content": "Count for ever."}]
    streams = [send(rig, ask(messages=endless, stream=True, max_tokens=9000)) for _ in range(3)]
    rig.admit(name, "open")
    rigging.wait_for("its return", lambda: send(rig, ask()).headers["x-sparkfleet-replica"] == name, 10)
    if state == "dead":
        rig.servers[broken].shutdown()
        rig.servers[broken].server_close()
    else:
        rig.admit(name, "closed")
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(send, rig, ask())
        time.sleep(0.3)
        rig.admit(name, "closed")  # as the supervisor does when it finds its engine gone
    reply = asking.result()
    assert (reply.status, reply.headers["x-sparkfleet-replica"]) == (200, other)
    assert not any(stream.isclosed() for stream in streams)


@sizes
@pytest.mark.parametrize("poison", ["drops", "fails and dies"])
def test_a_request_that_kills_its_engine_goes_to_no_other(rig, padding, poison):
    assert send(rig, ask(padding=padding, poison=poison)).status == 502
    assert sorted(server.poisoned for server in rig.servers) == [0, 1]


def test_a_request_that_fails_everywhere_gets_the_engines_error_and_ejects_nobody(rig):
    reply = send(rig, ask(poison="fails"))
    assert (reply.status, b"the engine's own words" in reply.read()) == (500, True)
    questions = [[{"role": "user", "content": f"France {number}"}] for number in range(16)]
    assert {send(rig, ask(messages=each)).headers["x-sparkfleet-replica"] for each in questions} == {"one", "two"}
