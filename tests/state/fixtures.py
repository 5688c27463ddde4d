"""Fixtures that open driftmend's own state."""

import pytest


def _opened():
    from driftmend.state import open_state

    state = open_state()
    yield state
    state.close()


@pytest.fixture
def state(home):
    """The embedded state that the `cli` fixture uses too."""
    yield from _opened()


@pytest.fixture(params=["sqlite", "postgres"])
def any_state(request, home, make_db, monkeypatch):
    """The same, once on each database that can hold it."""
    if request.param == "postgres":
        monkeypatch.setenv("DRIFTMEND_STATE_URL", make_db("postgres").url)
    yield from _opened()


@pytest.fixture
def admin(request):
    """The operator, in whichever of the two states the test asks for."""
    from driftmend.access.actors import operator

    return operator(request.getfixturevalue("any_state" if "any_state" in request.fixturenames else "state"))


@pytest.fixture
def travel(monkeypatch):
    """travel(minutes=15) moves this process's clock on."""
    from datetime import timedelta

    from driftmend import clock

    def move(**how_far):
        before = clock.now
        monkeypatch.setattr(clock, "now", lambda: before() + timedelta(**how_far))

    return move
