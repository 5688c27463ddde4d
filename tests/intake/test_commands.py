import json

import pytest

from tests.intake.site import form


@pytest.fixture
def examples(request):
    return request.config.rootpath / "examples"


def test_the_example_page_is_published_and_its_rows_listed_corrected_and_erased(cli, site, examples):
    assert cli("dataset", "create", "leads", "--contract", examples / "leads.yaml").code == 0
    published = cli("page", "publish", "signup", examples / "signup.html", "--dataset", "leads", "--public")
    assert published.out == "Revision 1 of signup is at /p/default/signup (public).\n"
    assert cli("dataset", "rows", "leads", "--json").json == []
    site.submit("signup", name="Ada\x1b[2J", email="ada@example.com", seats="three", **{"\x1b[1m": "x"})
    for shown in (
        cli("dataset", "rows", "leads", "--held"),
        cli("page", "show", "signup"),
        cli("page", "submissions", "signup"),
    ):
        assert "seats" in shown.out and "\x1b" not in shown.out
    (held,) = cli("dataset", "rows", "leads", "--held", "--json").json
    assert cli("dataset", "release", "leads", held["_id"], "--set", "seats=3").code == 0
    assert cli("dataset", "rows", "leads", "--json").json[0]["seats"] == 3
    assert "Ada\\x1b[2J" in cli("dataset", "rows", "leads").out
    assert json.loads(cli("dataset", "export", "leads", "--format", "jsonl").out)["newsletter"] is False
    assert "1 rows and 0 held" in cli("dataset", "show", "leads").out
    assert cli("dataset", "erase", "leads", "--where", "email=ada@example.com").code == 2
    erased = cli("dataset", "erase", "leads", "--where", "email=ada@example.com", "--yes", "--json")
    assert erased.json == {"rows": 1, "held": 0, "events": 1, "eventsKept": 0, "scrubPending": False}
    assert cli("page", "source", "signup").out == (examples / "signup.html").read_text()


def test_a_contract_goes_out_and_in_as_either_notation(cli, site, examples, tmp_path):
    cli("dataset", "create", "orders", "--contract", examples / "orders.yaml")
    for name, flags in (("plain", []), ("odcs", ["--odcs"])):
        (tmp_path / "out.json").write_text(cli("dataset", "contract", "orders", *flags).out)
        made = cli("dataset", "create", name, "--contract", tmp_path / "out.json", "--json").json
        assert (made["key"], made["versionField"], len(made["fields"])) == (["id"], "updated_at", 4)
    assert (
        cli("dataset", "update", "orders", "--contract", examples / "orders.yaml", "--json").json["version"]
        == 1
    )


def test_publishing_and_checking_report_faults_before_any_visitor(cli, site, examples, tmp_path):
    (page := tmp_path / "renamed.html").write_text("\n" + form("name", "e_mail"))
    checked = cli(
        "page", "check", examples / "signup.html", page, "--contract", examples / "leads.yaml", "--json"
    )
    assert (checked.code, [len(each["faults"]) for each in checked.json]) == (1, [0, 2])
    assert cli("page", "check", examples / "signup.html", "--contract", examples / "leads.yaml").code == 0
    cli("dataset", "create", "leads", "--contract", examples / "leads.yaml")
    published = cli("page", "publish", "signup", page, "--dataset", "leads")
    assert (published.code, site.warnings()) == (0, [])
    assert "line 2, leads: unknown field 'e_mail'" in published.out


def test_the_example_pipelines_write_and_the_worker_captures_conversations(cli, site, examples):
    for name in ("leads", "orders", "order-items"):
        cli("dataset", "create", name, "--contract", examples / f"{name}.yaml")
    for name in ("shop", "chat"):
        assert cli("event-pipeline", "create", name, examples / f"{name}.yaml", "--json").json["faults"] == []
    order = {"id": "o1", "updated_at": "2024-03-01T10:00:00Z", "customer": {"email": "a@example.com"}}
    event = {"id": "e1", "type": "order", "order": order | {"items": [{"sku": "x", "quantity": 2}]}}
    assert site.send("shop", event)["written"] == 2
    assert cli("dataset", "rows", "order-items", "--json").json == [
        {"order_id": "o1", "sku": "x", "quantity": 2}
    ]
    site.send(
        "chat",
        {"id": "c", "visitor": {"name": "Ada"}, "messages": [{"role": "user", "content": "a@example.com"}]},
    )
    assert cli("event-pipeline", "show", "chat", "--json").json["queuedConversations"] == 1
    assert cli("work", "--once").code == 0
    assert cli("event-pipeline", "show", "chat", "--json").json["queuedConversations"] == 0
    assert site.rows("leads")[0]["email"] == "a@example.com"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("dataset create leads --contract leads.yaml", "already exists"),
        ("dataset create x --contract nowhere.yaml", "Cannot read"),
        ("dataset create x --contract shop.yaml", "declares no fields"),
        ("dataset rows nothing", "no dataset named nothing"),
        ("dataset retention leads --rows -1", "between 1 and"),
        ("page publish p signup.html", "linked to no dataset"),
        ("page publish p signup.html --dataset leads --owner nobody", "no user named nobody"),
        ("page publish p signup.html --dataset leads --origin example.com", "not a web address"),
        ("event-pipeline create shop shop.yaml", "no dataset named orders"),
        ("event-pipeline update shop chat.yaml", "no event pipeline named shop"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(cli, examples, monkeypatch, command, message):
    monkeypatch.chdir(examples)
    cli("dataset", "create", "leads", "--contract", "leads.yaml")
    refused = cli(*command.split())
    assert (refused.code, message in refused.err) == (2, True), refused.err
    assert cli("page", "list", "--json").json == cli("event-pipeline", "list", "--json").json == []
