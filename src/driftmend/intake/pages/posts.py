"""Turning what was posted to a page into the submission that is stored."""

from collections.abc import Mapping
from typing import Any

from driftmend.contracts.model import Contract
from driftmend.errors import InvalidInput
from driftmend.intake.bodies import Body
from driftmend.intake.pages.markup import Form
from driftmend.intake.revisions import Revision
from driftmend.intake.secrecy import is_card_number, without_secrets
from driftmend.intake.submissions import Submission

# The hosted page's script adds this to a form that asks for a local time.
ZONE_FIELD = "_timezone"


def submission_from(
    body: Body, revision: Revision, contracts: Mapping[str, Contract], dataset: str | None
) -> Submission:
    def is_declared(name: str) -> bool:
        return any(contract.resolve(name, revision.writer) for contract in contracts.values())

    events, zone = [], None
    for sent in body.events:
        event = {
            name: value
            for name, value in without_secrets(sent, is_declared, prose=True).items()
            if name not in revision.secret_names and name != "_charset_"
            # A declared field may well hold an order number that looks like a card's.
            if not (is_card_number(value) and not is_declared(name))
        }
        zone = event.pop(ZONE_FIELD, zone)
        if body.form and (form := _form_that_sent(revision, sent)):
            dataset = dataset or form.dataset
            event |= {name: [] for name in _checkboxes(form) if name not in event}
        events.append(event)
    if dataset is not None and dataset not in contracts:
        raise InvalidInput(f"Page {revision.writer} is not linked to a dataset named {dataset[:100]!r}.")
    return Submission(events, dataset, zone[:64] if isinstance(zone, str) and zone.isprintable() else None)


def _form_that_sent(revision: Revision, sent: Mapping[str, Any]) -> Form | None:
    forms = [form for form in revision.page.forms if form.start]
    fitting = max(
        forms, key=lambda form: (len(form.names & sent.keys()), -len(form.names - sent.keys())), default=None
    )
    return fitting if fitting and (len(forms) == 1 or fitting.names & sent.keys()) else None


def _checkboxes(form: Form) -> list[str]:
    return [
        control.name
        for control in form.controls
        if control.type == "checkbox" and control.is_data and "disabled" not in control.attributes
    ]
