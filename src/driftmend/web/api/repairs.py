from typing import Annotated

from fastapi import Query

from driftmend.repairs import operations
from driftmend.repairs.states import RepairState
from driftmend.web.api.routing import (
    Body,
    Database,
    Editor,
    Listing,
    Object,
    Paged,
    Viewer,
    api_router,
    listing,
)

router = api_router("repairs")


class Approval(Body):
    plan_hash: str | None = None


class Rejection(Body):
    reason: str | None = None


@router.get("/repairs", response_model=Listing)
def list_repairs(
    state: Database,
    actor: Viewer,
    paging: Paged,
    kind: str | None = None,
    in_state: Annotated[RepairState | None, Query(alias="state")] = None,
) -> object:
    return listing(operations.list_repairs(state, actor, paging, kind=kind, in_state=in_state))


@router.get("/repairs/{repair_id}")
def show_repair(state: Database, actor: Viewer, repair_id: str) -> Object:
    return operations.show_repair(state, actor, repair_id)


@router.post("/repairs/{repair_id}/approve", status_code=202)
def approve_repair(state: Database, actor: Editor, repair_id: str, body: Approval | None = None) -> Object:
    """Queues it for a worker. With `planHash`, only if that is still its plan."""
    return operations.approve(state, actor, repair_id, plan_hash=body.plan_hash if body else None).to_json()


@router.post("/repairs/{repair_id}/reject")
def reject_repair(state: Database, actor: Editor, repair_id: str, body: Rejection | None = None) -> Object:
    return operations.reject(state, actor, repair_id, body.reason if body else None).to_json()


@router.post("/repairs/{repair_id}/retry", status_code=202)
def retry_repair(state: Database, actor: Editor, repair_id: str) -> Object:
    return operations.retry(state, actor, repair_id).to_json()


@router.post("/repairs/{repair_id}/dismiss")
def dismiss_repair(state: Database, actor: Editor, repair_id: str) -> Object:
    return operations.dismiss(state, actor, repair_id).to_json()


@router.post("/repairs/{repair_id}/undo")
def undo_repair(state: Database, actor: Editor, repair_id: str) -> Object:
    return operations.undo(state, actor, repair_id).to_json()
