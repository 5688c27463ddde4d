"""A public page's visitors: junk costs nothing, and a rename made elsewhere is asked about."""

import pytest

from tests.intake.site import form
from tests.repairs.contract.desk import ALIAS

PAGE = form("name", "email type=email required", "phone")


@pytest.fixture
def desk(desk):
    desk.approval("auto")
    desk.leads(PAGE, public=True)
    return desk


@pytest.mark.parametrize("page", [PAGE, PAGE.replace(" required", "")])
def test_junk_changes_nothing_and_costs_nothing(desk, page):
    desk.page("signup", page)
    before = desk.contract()
    for number in range(30):
        desk.submit("signup", casino="win", **{f"x{number}": "https://example.com/"})
    assert (desk.work(), desk.spent(), desk.contract()) == (None, 0, before)
    assert ("pooled", "signup", None) in desk.warnings()


def test_a_word_in_a_script_never_becomes_a_field_unasked(desk):
    desk.page("signup", PAGE + "<script>on('click')</script>")
    desk.submit("signup", email="ada@example.com", click="1")
    assert desk.work()["state"] == "awaiting_approval"


@pytest.mark.parametrize("page", [PAGE, PAGE.replace(" required", "")])
def test_a_rename_on_the_owners_own_site_is_asked_about_for_free_and_a_yes_becomes_a_plan(desk, page):
    desk.page("signup", page)
    desk.limit(monthlyRepairAttempts=0 if "required" in page else 5)
    desk.submit("signup", name="Ada", e_mail="ada@example.com")
    repair = desk.work()
    assert (desk.states(), repair["attempt"]) == (["needs_answer"], None)
    planned = desk.act("answer", repair, "yes")
    assert (planned["state"], planned["edits"]) == ("awaiting_approval", [ALIAS])
    desk.act("approve", repair)
    desk.submit("signup", name="Ben", e_mail="ben@example.com")
    desk.work()
    assert (desk.states(), desk.spent(), desk.alerts()) == (["verified"], 0, [])
    assert desk.emails() == ["ada@example.com", "ben@example.com"]


def test_an_optional_field_is_asked_about_once_its_new_name_persists(desk):
    for number in range(3):
        assert desk.work() is None
        desk.submit("signup", email="ada@example.com", telephone=f"+1 555 010 203{number}")
    desk.act("approve", desk.act("answer", desk.work(), "yes"))
    assert [row["phone"] for row in desk.rows("leads")] == [f"+1 555 010 203{number}" for number in range(3)]


def test_a_no_is_remembered_and_visitors_cannot_keep_the_owner_busy(desk, travel):
    for name in ("e_mail", "e_mail", "mail", "eMail", "EMAIL", "user_email"):
        desk.submit("signup", **{name: "ada@example.com"})
        if (repair := desk.work())["state"] == "needs_answer":
            desk.act("answer", repair, "no")
    assert (desk.states(), "x-aliases" in desk.contract()) == (["dismissed"] * 3, False)
    travel(days=8)
    desk.submit("signup", e_mail="ada@example.com")
    assert desk.work()["state"] == "dismissed"
    desk.submit("signup", email_address="ada@example.com")
    assert "'email_address'" in desk.work()["question"]["text"]


def test_two_look_alikes_do_not_hide_each_other(desk):
    for _ in range(3):
        desk.submit("signup", e_mail="ada@example.com")
        desk.submit("signup", mail="bot@example.com")
    assert desk.work()["state"] == "needs_answer"
