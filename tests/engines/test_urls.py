import pytest

from driftmend.engines.urls import parse_url
from driftmend.errors import InvalidInput


@pytest.mark.parametrize("password", ["plain", "p@ss", "a/b", "a?b", "a#b", "12/34", "p%40ss"])
def test_a_password_needs_no_escaping_and_is_never_shown(password):
    url = parse_url(f"postgresql+psycopg://app:{password}@db:6432/shop?sslmode=require")
    assert (url.user, url.host, url.port, url.database) == ("app", "db", 6432, "shop")
    assert url.password == password.replace("%40", "@")
    assert str(url) == repr(url) == "postgresql://app:***@db:6432/shop?sslmode=require"


def test_an_at_sign_in_an_option_does_not_move_the_host():
    url = parse_url("postgresql://db:5432/shop?user=me@corp")
    assert (url.host, url.options) == ("db", {"user": "me@corp"})


def test_a_variable_holds_a_part_or_the_whole():
    variables = {"P": "%41@/ ${P}", "URL": "mariadb://u:p@[::1]/shop"}
    assert parse_url("mysql://u:${P}@db/shop", variables).password == "%41@/ ${P}"
    assert parse_url("${URL}", variables).host == "::1"


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://u:hunter2@db:port/x",
        "host=db password=hunter2",
        "u:hunter2@db/x",
        "mysql://u:a@b/hunter2?q=1@db/x",
    ],
)
def test_a_malformed_url_is_not_repeated(text):
    with pytest.raises(InvalidInput) as error:
        parse_url(text)
    assert "hunter2" not in str(error.value)
