"""Datasets: their rows, held rows and contract."""

from starlette.responses import Response

from driftmend.access.actors import Role
from driftmend.contracts.files import read_contract
from driftmend.contracts.model import Contract
from driftmend.documents import dump_document, parse_document
from driftmend.errors import Conflict, InvalidInput
from driftmend.intake import erasing
from driftmend.intake.datasets import operations, rows
from driftmend.intake.exporting import Format, export_rows
from driftmend.state.paging import Page, Paging
from driftmend.web.api.datasets import download
from driftmend.web.console import glance
from driftmend.web.console.diffs import line_diff
from driftmend.web.console.forms import about
from driftmend.web.console.routing import Screens
from driftmend.web.console.visits import Object, Visit

screens = Screens()


@screens.get("/datasets")
def datasets(visit: Visit) -> Response:
    page = visit.do(operations.list_datasets, visit.paging())
    judged = Page(visit.do(glance.with_dataset_health, page.items), page.next_cursor)
    return visit.show("datasets/list", datasets=judged)


@screens.get("/new/dataset", Role.EDITOR)
def new_dataset(visit: Visit) -> Response:
    return visit.show("datasets/new")


@screens.post("/new/dataset", Role.EDITOR)
def create_dataset(visit: Visit) -> Response:
    name = visit.form.text("name")
    visit.do(operations.create_dataset, name, _contract(visit, name))
    return visit.go(visit.url("datasets", name), f"Created dataset {name}.")


@screens.get("/datasets/{name}")
def dataset(visit: Visit, name: str) -> Response:
    alerts = visit.do(glance.open_alerts, visit.paging(20), dataset=name)
    declared = visit.do(operations.show_contract, name).get("properties", {})
    return visit.show("datasets/summary", dataset=_dataset(visit, name), alerts=alerts, declared=declared)


@screens.get("/datasets/{name}/rows")
def dataset_rows(visit: Visit, name: str) -> Response:
    value = visit.query.text("value")
    where = {visit.query.exact("field"): value} if value else None
    problem = None
    try:
        found = visit.do(rows.list_rows, name, visit.paging(), where=where, details=True, newest_first=True)
    except InvalidInput as error:
        found, problem = Page([], None), str(error)
    return visit.show("datasets/rows", dataset=_dataset(visit, name), rows=found, problem=problem)


@screens.get("/datasets/{name}/held")
def held_rows(visit: Visit, name: str) -> Response:
    held = visit.do(rows.list_held, name, visit.paging(20))
    return visit.show("datasets/held", dataset=_dataset(visit, name), rows=held)


@screens.post("/datasets/{name}/held/{held_id}/release", Role.EDITOR)
def release_row(visit: Visit, name: str, held_id: str) -> Response:
    corrections = dict(zip(visit.form.each("field"), visit.form.each("value"), strict=False))
    try:
        written = visit.do(rows.release_held, name, held_id, corrections)["written"]
    except Conflict as error:
        # Its hint names an option of the command line.
        raise Conflict(error.cause) from None
    notice = "Wrote the row." if written else "A newer row has the same key, so this one was not written."
    return visit.go(visit.url("datasets", name, "held"), notice)


@screens.post("/datasets/{name}/held/{held_id}/erase", Role.EDITOR)
def erase_held_row(visit: Visit, name: str, held_id: str) -> Response:
    visit.do(erasing.erase, name, ids=[held_id], held_only=True)
    return visit.go(visit.url("datasets", name, "held"), "Erased the row.")


@screens.get("/datasets/{name}/export")
def export_dataset(visit: Visit, name: str) -> Response:
    layout = visit.query.choice("format", Format)
    return download(visit.do(export_rows, name, layout, held="held" in visit.query), name, layout)


@screens.get("/datasets/{name}/contract")
def contract(visit: Visit, name: str) -> Response:
    def text(version: int) -> str:
        return dump_document(visit.do(operations.show_contract, name, version))

    found = _dataset(visit, name)
    shown = visit.query.number("version")
    return visit.show(
        "datasets/contract",
        dataset=found,
        text=text(found["version"]),
        versions=visit.do(operations.list_versions, name, visit.paging(20)),
        shown=shown,
        diff=line_diff(text(shown - 1) if shown > 1 else "", text(shown)) if shown else None,
    )


@screens.post("/datasets/{name}/contract", Role.EDITOR)
def update_contract(visit: Visit, name: str) -> Response:
    visit.form.require_based_on(visit.do(operations.list_versions, name, Paging(1)).items[0]["version"])
    with about("contract"):
        saved = visit.do(operations.update_dataset, name, _contract(visit, name))
    faulty = ", ".join(dict.fromkeys(fault["writer"] for fault in saved["faults"]))
    notice = f"The contract is at version {saved['version']}." + (faulty and f" It gives faults in {faulty}.")
    return visit.go(visit.url("datasets", name, "contract"), notice)


@screens.get("/datasets/{name}/settings")
def dataset_settings(visit: Visit, name: str) -> Response:
    return visit.show("datasets/settings", dataset=_dataset(visit, name))


@screens.post("/datasets/{name}/settings", Role.ADMIN)
def set_retention(visit: Visit, name: str) -> Response:
    form = visit.form
    visit.do(
        operations.set_retention, name, form.number("keepDays") or 0, form.number("keepSubmissionDays") or 0
    )
    return visit.go(visit.url("datasets", name, "settings"), "Retention saved.")


@screens.post("/datasets/{name}/delete", Role.ADMIN)
def delete_dataset(visit: Visit, name: str) -> Response:
    visit.do(operations.delete_dataset, name)
    return visit.go(visit.url("datasets"), f"Deleted dataset {name}.")


def _dataset(visit: Visit, name: str) -> Object:
    return visit.do(glance.with_dataset_health, [visit.do(operations.show_dataset, name)])[0]


def _contract(visit: Visit, name: str) -> Contract:
    with about("contract"):
        return read_contract(parse_document(visit.form.document("contract"), "The contract"), name)
