import pytest

import plugbay
from desk_support import Clock, Model, Tab


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def desk(clock):
    return plugbay.Desk(clock=clock)


@pytest.fixture
def host(open_host, desk):
    return open_host(providers=[desk])


@pytest.fixture
def model(host):
    return Model(host)


@pytest.fixture
def tab(host, desk):
    return Tab(desk)


@pytest.fixture
def note(model, tab, clock):
    """It is open, and holds one line."""
    note = model.create("note")
    tab.type(note, 0, "one two three\n")
    clock.now += 10
    return note


@pytest.fixture
def another(open_host):
    """A further host on the same home, as another process or a restart would open."""

    def another():
        desk = plugbay.Desk(clock=Clock())
        return desk, Model(open_host(providers=[desk]))

    return another
