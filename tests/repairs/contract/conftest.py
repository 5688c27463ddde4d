import pytest

from tests.repairs.contract.desk import Desk


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.delenv("DRIFTMEND_MODEL_URL", raising=False)


@pytest.fixture
def desk(state):
    return Desk(state)


@pytest.fixture
def any_desk(any_state):
    """Once on each database that can hold the state."""
    return Desk(any_state)
