import pytest

CAPS = ["-pm 1", "-lgc 300,2200", "-pl 450"]


def settings(node):
    return node.sh("cat /run/lab/settings").splitlines()


@pytest.fixture(autouse=True)
def capped(lab, node):
    """The caps have been set once, and nothing else."""
    if settings(node) != CAPS:
        node.sh(": > /run/lab/settings")
        lab.converge()


def test_the_caps_are_set_and_set_again_at_boot(node):
    assert settings(node) == CAPS
    node.reboot()
    assert settings(node) == CAPS


def test_taking_them_out_of_the_inventory_lifts_them(lab, node):
    lab.set(gpu_max_mhz=None, gpu_max_watts=None)
    lab.converge()
    assert settings(node)[len(CAPS) :] == ["-rgc", "-i 0 -pl 575.00"]
    assert "changed=0" in lab.converge()
