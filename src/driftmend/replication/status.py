"""How far behind each table is, as users see it, and the alerts on lag and retained log."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from driftmend import clock
from driftmend.alerts.records import close_alert, open_alert
from driftmend.replication import halts
from driftmend.replication.capturing import SURVEY_SECONDS
from driftmend.replication.records import Halt, Stage, Stream, all_streams, find_stream
from driftmend.state import State
from driftmend.state.columns import iso
from driftmend.state.tables.replication import batches, replicas

REPAIRING_DEBT = "repairing retained apply debt"
BEHIND = "Replication is behind"
RETAINING = "The source retains much log"
MOST_LAG = timedelta(minutes=5)
MOST_RETAINED = 1 << 30

# What a table shows where something else replicates.
NO_STREAM = {"lagSeconds": None, "pendingKeys": None, "copied": None, "debt": None, "canRetry": False}


def stream_json(db: sa.Connection, stream: Stream) -> dict[str, Any]:
    stored = stream.stored(db)
    return {
        "name": stream.name,
        "readAt": iso(stored.read_at),
        "lagSeconds": _unread_seconds(stored.read_at),
        "retainedBytes": stored.retained_bytes,
        "error": stored.lost or halts.outage(db, stream, None),
    }


def tables_json(db: sa.Connection, stream: Stream) -> dict[tuple[int, str], dict[str, Any]]:
    """By target id and label. `phase` is None for a table that simply follows."""
    ours = replicas.c.target_id.in_([target.id for target in stream.targets])
    totals = (sa.func.sum(batches.c.size).label("size"), sa.func.min(batches.c.captured_at).label("since"))
    query = sa.select(batches.c.replica_id, *totals).join(replicas).where(ours).group_by(batches.c.replica_id)
    waiting = {row.replica_id: row for row in db.execute(query)}
    about = (batches.c.replica_id, batches.c.size, batches.c.repair_id)
    debts = {
        row.replica_id: row
        for row in db.execute(sa.select(*about).join(replicas).where(ours, batches.c.is_debt))
    }
    unread = _unread_seconds(stream.stored(db).read_at)
    shown = {}
    for row in db.execute(sa.select(replicas).where(ours).order_by(replicas.c.id)):
        queue, debt = waiting.get(row.id), debts.get(row.id) if row.halt == Halt.DEBT else None
        halt = Halt.NEEDS_RESYNC if row.halt == Halt.RESYNCING else row.halt
        is_current = row.stage == Stage.FOLLOWING and halt != Halt.NEEDS_RESYNC and unread is not None
        shown[row.target_id, row.label] = {
            "phase": halt or (None if row.stage == Stage.FOLLOWING else row.stage),
            "reason": row.reason,
            "lagSeconds": max(unread or 0.0, _age(queue.since) if queue else 0.0) if is_current else None,
            "pendingKeys": int(queue.size) if queue else 0,
            "copied": {"rows": row.rows_copied, "of": row.rows_estimate}
            if row.stage == Stage.COPYING
            else None,
            "debt": debt
            and {
                "keys": debt.size,
                "error": row.reason,
                "since": iso(row.halted_at),
                "repair": debt.repair_id and str(debt.repair_id),
            },
            "canRetry": row.halt in (Halt.DEBT, Halt.STOPPED),
        }
    return shown


def watch(state: State) -> None:
    """A table that is halted, and a target that is paused, are behind for a reason that is known."""
    with state.read() as db:
        found = all_streams(db)
    for stream in found:
        with state.write() as db:
            if find_stream(db, stream.pipeline_id) != stream:
                continue
            lags: dict[int, float] = defaultdict(float)
            for (target_id, _), table in tables_json(db, stream).items():
                if not table["phase"]:
                    lags[target_id] = max(lags[target_id], table["lagSeconds"] or 0)
            for target in stream.targets:
                late = not target.paused and lags[target.id] > MOST_LAG.total_seconds()
                detail = f"target {target.name}: a change has waited for {lags[target.id] / 60:,.0f} minutes."
                _alert(db, stream, halts.cause_at(stream, target, "lag"), BEHIND, late and detail)
            retained = stream.stored(db).retained_bytes or 0
            detail = (
                f"source: it keeps {retained / 1e9:,.1f} GB of changes that are unread, or that an open"
                " transaction holds back. Its disk may fill."
            )
            _alert(
                db,
                stream,
                halts.cause_at(stream, None, "retained"),
                RETAINING,
                retained > MOST_RETAINED and detail,
            )


def _alert(db: sa.Connection, stream: Stream, cause: str, title: str, detail: str | bool) -> None:
    if detail:
        text = f"Pipeline {stream.pipeline}, {detail}"
        open_alert(db, stream.workspace_id, cause, title, text, subject={"pipeline": stream.pipeline})
    else:
        close_alert(db, stream.workspace_id, cause, "It has caught up.")


def _age(moment: datetime) -> float:
    return round(max(0.0, (clock.now() - moment).total_seconds()), 3)


def _unread_seconds(read_at: datetime | None) -> float | None:
    """That the log was read to its end is recorded only now and then."""
    if not read_at:
        return None
    return age if (age := _age(read_at)) > 2 * SURVEY_SECONDS else 0.0
