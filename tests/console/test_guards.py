import re

import pytest
import sqlalchemy as sa

from driftmend.access import sessions, users, workspaces
from driftmend.documents import MAX_BYTES
from driftmend.state.tables.access import audit_log
from tests.console.client import PASSWORD, ROUTES, Client
from tests.console.scenery import furnish
from tests.intake.site import form

OPEN = {"/sign-in", "/welcome"}
OWN_AFFAIRS = {"/sign-out", "/settings/password", "/settings/tokens/{token_id}/revoke"}
NAMES = {"pipelines": "shop", "datasets": "leads", "pages": "signup", "event-pipelines": "hook"}


def filled(path):
    name = NAMES.get(path.split("/")[1], "admin")
    return re.sub(r"{\w+}", "1", path.replace("{name}", name))


def changes(state):
    with state.read() as db:
        return db.scalar(sa.select(sa.func.count()).select_from(audit_log))


def test_nothing_is_shown_or_done_without_a_sign_in(state):
    stranger = Client(state)
    stranger.read_token("/sign-in")
    for method, path in (route for route in ROUTES if route[1] not in OPEN):
        if method == "GET":
            assert stranger.http.get(filled(path)).headers["location"].startswith("/sign-in"), path
        else:
            assert stranger.post(filled(path)).status_code == 401, path


def test_a_viewer_can_change_nothing_and_an_editor_no_connection_policy_or_user(state):
    furnish(state)
    viewer, editor = Client(state).as_user("vic", "viewer"), Client(state).as_user("ed", "editor")
    before = changes(state)
    for method, path in ROUTES:
        if method == "POST" and path not in OPEN | OWN_AFFAIRS:
            assert viewer.post(filled(path)).status_code == 403, path
    assert viewer.post("/settings/tokens/1/revoke").status_code == 404
    for path in (
        "/new/pipeline",
        "/new/pipeline/test",
        "/pipelines/shop/settings",
        "/settings/users/admin/link",
    ):
        assert editor.post(path).status_code == 403, path
    assert editor.post("/pipelines/shop/schedule", {"repair.scope": "none"}).status_code == 403
    assert editor.post("/pages/signup/delete").status_code == 403
    assert editor.http.get("/settings/audit").status_code == 403
    assert changes(state) == before
    assert "Schedule saved" in editor.do("/pipelines/shop/schedule", enabled="on", intervalMinutes="30")


def test_nothing_crosses_workspaces(state, admin):
    furnish(state)
    workspaces.create_workspace(state, admin, "other")
    outsider = Client(state).as_user(workspace="other")
    for method, path in (route for route in ROUTES if route[0] == "GET"):
        if "{" in path:
            assert outsider.http.request(method, filled(path) + "?format=csv").status_code == 404, path
        elif path not in OPEN:
            assert not re.search(">shop<|leads|signup|tally", outsider.text(path)), path
    assert outsider.post("/repairs/1/undo").status_code == 404
    assert outsider.http.get("/p/default/help").status_code == 404


def test_a_post_needs_this_sessions_token_and_this_site(state, console):
    other = Client(state).as_user("dana", "admin")
    before = changes(state)
    for path in (filled(path) for method, path in ROUTES if method == "POST"):
        assert console.post(path, token=other.token).status_code == 403, path
    user = {"name": "eve", "role": "admin"}
    assert console.post("/settings/users", user, token="é").status_code == 403
    for site in ("cross-site", "same-site"):
        assert console.post("/settings/users", user, headers={"Sec-Fetch-Site": site}).status_code == 403
    assert console.post("/settings/users", user, headers={"Origin": "null"}).status_code == 401
    assert changes(state) == before


def test_the_cookie_opens_a_private_page_but_neither_posts_to_it_nor_calls_the_api(site, console):
    site.dataset("leads", email="email")
    site.page("inside", form("email"), "leads")
    assert "ticket=" in console.text("/p/default/inside")
    assert console.http.get("/p/default/inside", headers={"Origin": "null"}).status_code == 401
    assert console.http.post("/p/default/inside", data={"email": "a@example.com"}).status_code == 401
    assert console.http.get("/api/v1/me").status_code == 401


def test_a_session_follows_its_user_and_ends_at_sign_out(state, admin):
    dana = Client(state).as_user("dana", "admin")
    users.change_user(state, admin, "dana", role="viewer")
    assert dana.http.get("/settings/audit").status_code == 403
    [secret] = dana.http.cookies.values()
    assert "Sign in" in dana.do("/sign-out")
    assert sessions.signed_in(state, secret) is None


@pytest.mark.parametrize(
    "wanted", ["//example.com", "/\\example.com", "https://example.com", "/\t/example.com"]
)
def test_signing_in_never_leads_to_another_site(console, wanted):
    assert console.http.get("/sign-in", params={"next": wanted}).headers["location"] == "/"
    answer = console.post("/sign-in", user="admin", password=PASSWORD, next=wanted)
    assert answer.headers["HX-Redirect"] == "/"


def test_wrong_passwords_are_throttled(console):
    answers = [console.post("/sign-in", user="admin", password="wrong").status_code for _ in range(6)]
    assert answers == [401] * 5 + [429]


def test_behind_a_proxy_links_and_cookies_keep_to_the_public_url(state):
    client = Client(state, "https://example.com", public_url="https://example.com/mend")
    for path in ("/mend/alerts", "/alerts"):
        assert client.http.get(path).headers["location"] == "/mend/sign-in?next=%2Fmend%2Falerts"
    answer = client.http.get("/mend/sign-in")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/mend"} <= set(
        answer.headers["set-cookie"].split("; ")
    )
    assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]
    for address in re.findall(r'(?:href|src|action)="(.*?)"', answer.text):
        assert address.startswith("/mend/")
        assert client.http.get(address).status_code in (200, 303)


def test_an_intake_only_server_has_no_console(state):
    assert Client(state, intake_only=True).http.get("/sign-in").status_code == 404


def test_odd_requests_get_a_clear_answer(console):
    assert console.post("/new/dataset", contract="x" * MAX_BYTES).status_code == 413
    assert console.http.get("/repairs?cursor=x").status_code == 400
    assert console.http.get("/repairs/%00").status_code == 404
    assert "nothing at this address" in console.http.get("/nowhere", headers={"Accept": "text/html"}).text
    console.http.cookies.set("driftmend_notice", "AAAA")
    assert "Overview" in console.text("/")
