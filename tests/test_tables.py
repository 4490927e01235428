"""Tables, whichever way they are laid out."""

from ansible_collections.sparkfleet.kit.plugins.plugin_utils import tables
from hypothesis import given, settings
from hypothesis import strategies as st

CELL = st.text("ab [/]é日\t\n", max_size=12) | st.text("ab [/]-", max_size=12)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(CELL, min_size=3, max_size=3), max_size=3), st.sampled_from([20, 30, 10_000]))
def test_a_plain_table_looks_as_rich_would_draw_it(rows, width):
    headings = ["Host", "Serves", "State"]
    assert tables.table(headings, rows, width) == tables._folded(headings, rows, width)


def test_a_table_has_a_rule_and_aligned_columns():
    assert tables.table(["Host", "State"], [["spark-01", "up"]]) == "Host      State\n───────────────\nspark-01  up"
