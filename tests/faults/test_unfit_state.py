"""A PostgreSQL database that cannot hold the state is refused at the start, with the cause."""

import pytest


@pytest.fixture
def refusal(cli, monkeypatch):
    def start(url):
        monkeypatch.setenv("DRIFTMEND_STATE_URL", url)
        ran = cli("work", "--once")
        assert ran.code == 2
        return ran.err

    return start


def test_a_user_who_does_not_own_the_database(refusal, make_db):
    db = make_db("postgres")
    db.run(f"CREATE USER {db.name} PASSWORD 'p'", "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    assert "database's owner" in refusal(db.url_with(user=db.name, password="p"))
    db.run(f"DROP USER {db.name}")


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_an_encoding_that_cannot_hold_every_submission(refusal, make_db, encoding):
    db = make_db("postgres", f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    assert f"encoding is {encoding}" in refusal(db.url)


def test_a_mistyped_url(refusal, make_db):
    db = make_db("postgres")
    assert "sslmod" in refusal(f"{db.url}?sslmod=require")
    said = refusal(db.url_with(user="postgres", password="top@hush"))
    assert "%40" in said and "hush" not in said
