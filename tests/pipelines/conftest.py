import pytest

from tests.pipelines.shop import SCHEMA, Shop


@pytest.fixture
def make_shop(cli, travel, make_db):
    """make_shop("postgres", "mysql") fills a source and its targets. `create` then makes the pipeline."""

    def make(*engines, schema=SCHEMA):
        return Shop(cli, travel, *map(make_db, engines or ["sqlite"] * 2), schema=schema)

    return make


@pytest.fixture
def shop(make_shop):
    return make_shop().create()


@pytest.fixture
def two_targets(make_shop):
    return make_shop("sqlite", "sqlite", "sqlite").create()
