import pytest

from tests.pipelines.shop import SCHEMA
from tests.replication.flow import CAPTURES, Flow


@pytest.fixture
def make_flow(cli, travel, make_db):
    """make_flow("postgres", "log", "sqlite") fills a source. `start` creates the pipeline and copies."""

    def make(source="sqlite", capture="trigger", *targets, schema=SCHEMA):
        return Flow(cli, travel, capture, *map(make_db, [source, *(targets or ["sqlite"])]), schema=schema)

    return make


@pytest.fixture(params=CAPTURES, ids="-".join)
def capture(request):
    """Each source engine and capture mode."""
    return request.param
