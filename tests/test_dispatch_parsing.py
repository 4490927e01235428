"""What the dispatcher reads in requests and replies, however they are cut into pieces."""

import itertools
import json
import subprocess
from unittest import mock

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint import client_settings
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.dispatching import metering, questions, wire
from hypothesis import given
from hypothesis import strategies as st

from tests.test_proxy import tricky, values

CHAT = "/v1/chat/completions"
cuts = st.lists(st.integers(0, 700), max_size=12)


def pieces(data, places):
    ends = sorted({0, len(data), *(min(each, len(data)) for each in places)})
    return [data[start:end] for start, end in itertools.pairwise(ends)]


@given(st.lists(st.binary(min_size=1, max_size=40) | st.just(b"\r\n0\r\n\r\n")), cuts, st.booleans())
def test_chunks_are_joined_wherever_a_read_ends(chunks, places, has_trailer):
    data = b"".join(map(wire.chunk, chunks)) + b"0\r\n" + b"a: b\r\n" * has_trailer + b"\r\n"
    link = mock.Mock(recv=mock.Mock(side_effect=pieces(data, places)))
    assert b"".join(wire.Connection(link).chunks()) == b"".join(chunks)
    link.recv.side_effect = [*pieces(data[:-1], places), b""]
    with pytest.raises(ConnectionResetError):
        list(wire.Connection(link).chunks())


@given(
    st.dictionaries(tricky.filter(lambda key: key != "model"), values),
    st.sampled_from([{}, {"stream_options": None}, {"stream_options": {"include_usage": False, "ü": 1}}]),
    st.booleans(),
    st.sampled_from([None, 1]),
    st.randoms(use_true_random=False),
)
def test_only_the_model_and_the_wish_for_a_count_change(others, options, escaped, indent, chance):
    pairs = [*others.items(), *options.items(), ("model", "modèle"), ("stream", True)]
    chance.shuffle(pairs)
    question = questions.read(
        bytearray(json.dumps(dict(pairs), ensure_ascii=escaped, indent=indent).encode()), CHAT, ""
    )
    sent = json.loads(b"".join(question.pieces("other")))
    assert (question.model, sent.pop("stream_options")["include_usage"]) == ("modèle", True)
    assert sent == {**others, "model": "other", "stream": True}


@given(st.text('{}[]":, modelA\\1', max_size=30), st.sampled_from(["", "multipart/form-data; boundary=A"]))
def test_any_body_is_understood_or_refused(text, kind):
    try:
        question = questions.read(bytearray(text.encode()), "/v1/audio/speech", kind)
    except wire.Refusal as refusal:
        question = refusal
    assert isinstance(question, wire.Refusal) or json.loads(text)["model"] == question.model


def events(*documents):
    return b"".join(b"data: %b\n\n" % json.dumps(each, separators=(",", ":")).encode() for each in documents)


def passed(meter, data, places):
    return b"".join([*map(meter.feed, pieces(data, places)), meter.rest()])


def tokens(meter):
    return meter.input_tokens, meter.cached_tokens, meter.output_tokens


TOKEN = {"choices": [{"finish_reason": None, "delta": {"content": '"usage":{"prompt_tokens":99},"choices":[]'}}]}
FINISH = {"choices": [{"finish_reason": "stop", "delta": {}}], "id": "a"}
USAGE = {"prompt_tokens": 30, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 20}}
DONE = b"data: [DONE]\n\n"


@given(cuts, st.sampled_from([{}, {"timings": {"predicted_n": 7}}, {"system_fingerprint": "vllm-1"}]))
def test_a_count_that_was_not_asked_for_leaves_no_trace(places, timings):
    meter, asked = metering.StreamMeter(True), events(TOKEN, FINISH, {"choices": [], "usage": USAGE, **timings})
    assert passed(meter, asked + DONE, places) == events(TOKEN, FINISH | timings) + DONE
    assert tokens(meter) == (30, 20, 7)


def test_ollamas_empty_counts_are_hidden_and_its_fingerprint_is_not_doubled():
    mark, empty = (
        {"system_fingerprint": "fp"},
        {"usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}},
    )
    asked = events(TOKEN | empty, FINISH | mark | empty, {"choices": [], **mark, "usage": USAGE})
    assert passed(metering.StreamMeter(True), asked, []) == events(TOKEN, FINISH | mark)


@pytest.mark.parametrize(
    "documents",
    [
        [TOKEN, {**FINISH, "usage": USAGE}],
        [
            {"response": {"usage": None}},
            {
                "response": {
                    "usage": {"input_tokens": 30, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 20}}
                }
            },
        ],
        [{"message": {"usage": {"input_tokens": 10, "cache_read_input_tokens": 20}}}, {"usage": {"output_tokens": 7}}],
        [
            {"message": {"usage": {"input_tokens": 44}}},
            {"usage": {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 7}},
        ],
    ],
    ids=["with the last choice", "responses", "messages", "messages after an estimate"],
)
@given(places=cuts, ending=st.sampled_from([b"\n", b"\r\n"]))
def test_each_kind_of_stream_is_counted_and_unchanged(documents, places, ending):
    meter, data = metering.StreamMeter(True), events(*documents).replace(b"\n", ending)
    assert (passed(meter, data, places), tokens(meter)) == (data, (30, 20, 7))


@given(cuts)
def test_a_whole_reply_is_counted_by_its_own_usage(places):
    meter, data = metering.Meter(), json.dumps({"tools": [{"usage": {"type": "x"}}], **TOKEN, "usage": USAGE}).encode()
    assert (passed(meter, data, places), tokens(meter)) == (data, (30, 20, 7))


@pytest.mark.parametrize("name", client_settings.CLIENTS)
def test_settings_are_shell_text_in_which_a_name_stays_text(tmp_path, name):
    target = client_settings.Target("http://[::1]:4000/$(touch made)", "org/a'b;touch made", 8192)
    script = f"{client_settings.text(name, target)}\nenv; declare -f"
    environment = {"HOME": str(tmp_path), "KEY": "sk-a b"}
    text = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, check=True
    ).stdout
    assert (text.count(b"=sk-a b\n"), b"$(touch made)" in text, (tmp_path / "made").exists()) == (2, True, False)
