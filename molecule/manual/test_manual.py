"""The tutorials, the runbook and the how-to pages, run as they are printed."""

from lab import manual


def test_each_command_ends_as_its_page_says_and_prints_what_it_shows(lab):
    manual.prepare(lab)
    assert {page: stale for page in manual.PAGES if (stale := manual.play(page)[1])} == {}
