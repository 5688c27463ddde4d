import pytest
from fastapi.testclient import TestClient

from driftmend.web.app import create_app
from tests.intake.site import Site


@pytest.fixture
def site(state):
    return Site(state)


@pytest.fixture
def any_site(any_state):
    """Once on each database that can hold the state."""
    return Site(any_state)


@pytest.fixture
def web(site):
    """A visitor: no token, and redirects are not followed."""
    with TestClient(create_app(site.state), follow_redirects=False) as client:
        yield client


@pytest.fixture
def bearer(site):
    return {"Authorization": f"Bearer {site.token}"}
