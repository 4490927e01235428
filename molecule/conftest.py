import os

import pytest

from lab.user import Lab


def pytest_configure(config):
    config.addinivalue_line("markers", "full: slow, and so only in make test-full")


def pytest_collection_modifyitems(items):
    """No test may depend on another. LAB_ORDER=reverse shows one that does."""
    if os.environ.get("LAB_ORDER") == "reverse":
        items.reverse()


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not os.environ.get("LAB_FULL"):
        pytest.skip("only in make test-full")


@pytest.fixture
def lab():
    """The inventory is put back after each test. The hosts are not."""
    running = Lab()
    assert running.hosts
    yield running
    running.restore()


@pytest.fixture
def node(lab):
    return lab.hosts[0]


@pytest.fixture
def deployed(lab):
    """Bring the hosts back to the lab's own inventory, whatever an earlier test has left."""
    lab.site()
