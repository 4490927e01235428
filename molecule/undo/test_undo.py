"""From an inventory to answers from real llama.cpp, and then a bad release that no client notices."""

from lab.clients import ask, client, steady_load


def test_a_bad_release_undoes_itself_under_load(lab, node):
    assert lab.site().count("5 passed") == 2
    through = client(lab.named["lab-gw"].address)
    assert "Paris" in ask(through).text
    good, before = node.state()["last_good"], lab.containers()

    lab.break_template()
    with steady_load(through) as answers:
        text = lab.site(ok=False)

    assert "wrong answer: expected 'Paris'" in text
    assert "The last good release of smol is back, and verified." in text
    assert [each for each in answers if each.trouble] == []
    assert {each.replica for each in answers} == {"lab-01", "lab-02"}
    assert (node.state()["last_good"], lab.containers()[1]) == (good, before[1])
    assert all("Paris" in host.answer() for host in lab.hosts)
    assert "is quarantined" in lab.site(ok=False)
