"""A fleet that the last release deployed is taken over by this one. It needs that commit in the clone's history."""

from lab import fleet
from lab.clients import ask, client, steady_load
from lab.common import CACHE, ROOT, run
from lab.user import execute

RELEASED = "9d96b65"


def released_site():
    """Run site.yml of the last release, with the libraries that it had."""
    folder = CACHE / f"released-{RELEASED}"
    if not (folder / ".venv/installed").exists():
        folder.mkdir(exist_ok=True)
        run("git", "archive", "--output", folder / "source.tar", RELEASED, cwd=ROOT)
        run("tar", "-xf", "source.tar", cwd=folder)
        execute("make", "setup", cwd=folder)
    execute(folder / ".venv/bin/ansible-playbook", "-i", fleet.INVENTORY, "site.yml", cwd=folder)


def test_nothing_restarts_and_the_old_records_serve_a_rollback(lab):
    # The last release asks for no range.
    lab.on_services("touch /run/hub/lenient")
    released_site()
    first = [host.state()["last_good"] for host in lab.hosts]
    lab.override(args={"ctx-size": 1024})
    released_site()
    before, lock = lab.containers(), lab.lock.read_text()
    programs = [host.sh("sha256sum /usr/local/bin/sparkfleet-host") for host in lab.hosts]
    # With the old program still on the hosts.
    assert "5 passed" in lab.verify("lab-01")

    through = client(lab.named["lab-gw"].address)
    with steady_load(through) as answers:
        lab.site()
    assert [each for each in answers if each.trouble] == []
    assert (lab.containers(), lab.lock.read_text()) == (before, lock)
    assert not {host.sh("sha256sum /usr/local/bin/sparkfleet-host") for host in lab.hosts} & set(programs)
    assert lab.site().count("changed=0") == 3
    assert lab.status()["exit"] == 0

    with lab.registry_and_hub_off():
        assert lab.cli("rollback").count("rolled back") == 2
    assert [host.state()["last_good"] for host in lab.hosts] == first
    assert "Paris" in ask(through).text
