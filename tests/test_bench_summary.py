"""The benchmark's report answers its questions first, and claims no more than its samples show."""

import copy

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.measuring import options, plots, report

from tests.support import ROOT

(STORED,) = report.load(ROOT / "tests/formats/bench.json")["results"]


def host(name, rates, release="r", requests=6, errors=0, slots=16):
    """A result with these rates at 1, 4 and 16 streams. The errors are at the last."""
    found = copy.deepcopy(STORED) | {"target": name, "model": "m", "notes": [], "points": []}
    found["deployments"][0]["release"] = release
    for streams, rate in zip((1, 4, 16), rates, strict=False):
        own = {"concurrency": streams, "decode_tok_s_p50": rate, "requests": requests, "ttft_ms_p99": 7777.7}
        own["total_tok_s"] = (rate or 0) * min(streams, slots)
        found["points"].append(STORED["points"][0] | own | {"noise": {"decode_tok_s": 0.02}})
    found["points"][-1]["errors"] = errors
    return found


def made(*results, **flags):
    return report.document(options.Bench(**flags), list(results))


def test_it_opens_with_one_users_speed_and_the_fleets_streams():
    text = report.text(made(host("a", [90, 30, 8]), host("b", [88, 9, 12])))
    assert text.startswith("m\n  One user sees 89.0 tokens a second")
    assert "(12 requests, noise 2%" in text
    assert "Its 2 hosts serve 5 streams at 10 tokens a second each" in text


@pytest.mark.parametrize(
    ("result", "limit", "words"),
    [
        (host("a", [90, 30, 12]), 10, "a serves at least 16 streams"),
        (host("a", [90, 30, 12], errors=1), 10, "a serves 4 streams"),
        (host("a", [90, 30, 12]), 50, "a serves 1 stream at 50"),
        (host("a", [90, 90, 90], slots=1), 10, "a serves 4 streams"),
        (host("a", [9, 3]), 10, "No load that was measured keeps 10"),
        (host("a", [None]), 10, "No speed could be measured"),
        (host("a", [90], requests=1), 10, "1 request, noise unknown"),
    ],
)
def test_it_claims_only_what_was_measured(result, limit, words):
    assert words in report.text(made(result, min_tok_s=limit))


def test_like_hosts_share_a_chart_on_which_a_slow_one_is_marked():
    found = made(host("a", [90]), host("b", [88]), host("c", [45]), host("d", [20], release="other"))
    assert [bool(each["notes"]) for each in found["results"]] == [False, False, True, False]
    shared, alone = plots.charts(found["results"])
    assert (list(shared["plots"][0]["lines"]), shared["slow"], alone["title"]) == (["a", "b", "c"], ["c"], "m on d")
    pages = report.pages(found)
    assert "c: SLOW" in pages["html"]
    assert "SLOW beside like hosts: c." in pages["md"]


@pytest.mark.parametrize(("requests", "is_shown"), [(3, False), (99, False), (100, True)])
def test_a_p99_needs_a_hundred_requests(requests, is_shown):
    found = made(host("a", [90], requests=requests))
    texts = [report.text(found), report.pages(found)["md"], report.pages(found)["html"]]
    assert [("p99" in each, "7777.7" in each) for each in texts] == [(is_shown, is_shown)] * 3
