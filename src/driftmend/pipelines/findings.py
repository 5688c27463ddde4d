"""What is known of each table on each target, and the alerts that follow from it."""

from collections.abc import Collection, Mapping
from enum import StrEnum

import sqlalchemy as sa

from driftmend import clock
from driftmend.alerts.records import announce, close_alerts, open_alert, open_causes
from driftmend.pipelines.records import Pipeline, Target
from driftmend.state.sql import upsert
from driftmend.state.tables.pipelines import findings


class Finding(StrEnum):
    """The values are a table's phase while nothing is being done to it."""

    MATCH = "in sync"
    REPAIRED = "repaired"
    INCONCLUSIVE = "inconclusive"
    REFUSED = "refused"
    DRIFT = "drifted"
    PLANNED = "repair pending"
    SKIPPED = "repair skipped"
    NEEDS_RESYNC = "needs a resync"
    FAILED = "repair failed"
    DEFERRED = "partly repaired"
    UNMENDED = "left unrepaired"


SKIPPED = "Scheduled key repair skipped"
DRIFT = "Drift found"
REFUSED = "Table cannot be compared"
STALLED = "Compare is inconclusive"

_TITLES = {
    Finding.DRIFT: DRIFT,
    Finding.SKIPPED: SKIPPED,
    Finding.NEEDS_RESYNC: SKIPPED,
    Finding.REFUSED: REFUSED,
    Finding.INCONCLUSIVE: STALLED,
}
# A wrong source makes every table drift. Channels hear of a few, and then of how many more.
_ANNOUNCED_AT_ONCE = 5


def record(
    db: sa.Connection,
    pipeline: Pipeline,
    target: Target,
    found: Mapping[str, tuple[Finding, str | None]],
    *,
    alert: bool,
) -> None:
    """Note findings by table. Alerts close when their cause is gone, but open only if `alert` is set."""
    if not found:
        return
    prefix = _prefix(pipeline, target)
    before = dict(db.execute(_of(target)).all())
    was_open = set(open_causes(db, pipeline.workspace_id, prefix))
    _store(db, target, found)
    gone, replaced, opened = set(), set(), 0
    for table, (finding, reason) in found.items():
        causes = {title: f"{prefix}{title}:{table}" for title in _TITLES.values()}
        if finding in (Finding.MATCH, Finding.REPAIRED):
            gone |= set(causes.values())
            continue
        if finding != Finding.REFUSED:
            gone.add(causes[REFUSED])
        if finding not in (Finding.REFUSED, Finding.INCONCLUSIVE):
            gone.add(causes[STALLED])
        title = _TITLES.get(finding)
        # Rows in flight once are ordinary lag. Twice running, the stream may have stalled.
        if not alert or not title or (title == STALLED and before.get(table) != finding):
            continue
        if title in (DRIFT, SKIPPED):
            replaced.add(causes[SKIPPED if title == DRIFT else DRIFT])
        opened += causes[title] not in was_open
        open_alert(
            db,
            pipeline.workspace_id,
            causes[title],
            title,
            f"Pipeline {pipeline.name}, target {target.name}, table {table}: {reason}",
            subject={"pipeline": pipeline.name, "target": target.name, "table": table},
            quietly=opened > _ANNOUNCED_AT_ONCE,
        )
    _close(db, pipeline, prefix, was_open & replaced, "A newer alert replaces it.", quietly=True)
    _close(db, pipeline, prefix, was_open & gone, "The table no longer has this problem.")
    if opened > _ANNOUNCED_AT_ONCE:
        more = f"{opened - _ANNOUNCED_AT_ONCE} more tables on target {target.name} have alerts."
        announce(db, pipeline.workspace_id, f"More alerts for pipeline {pipeline.name}", more, "warning")


def troubled(db: sa.Connection, target: Target, refusal: str) -> set[str]:
    """The tables whose rows were not in order, and those that were refused with these words."""
    drifted = findings.c.finding.not_in([Finding.MATCH, Finding.REPAIRED, Finding.REFUSED])
    return set(db.scalars(_of(target).where(drifted | (findings.c.reason == refusal))))


def forget_all_but(db: sa.Connection, pipeline: Pipeline, target: Target, tables: Collection[str]) -> None:
    stale = set(db.scalars(_of(target))) - set(tables)
    if stale:
        prefix = _prefix(pipeline, target)
        db.execute(
            findings.delete().where(findings.c.target_id == target.id, findings.c.table_name.in_(stale))
        )
        causes = {f"{prefix}{title}:{table}" for table in stale for title in _TITLES.values()}
        _close(db, pipeline, prefix, causes, "The table is no longer compared.", quietly=True)


def target_prefix(pipeline: Pipeline, target: Target) -> str:
    """What the causes of all of a target's alerts start with."""
    return f"{pipeline.alert_prefix}{target.id}:"


def _prefix(pipeline: Pipeline, target: Target) -> str:
    return f"{target_prefix(pipeline, target)}table:"


def _of(target: Target) -> sa.Select[str, str]:
    return sa.select(findings.c.table_name, findings.c.finding).where(findings.c.target_id == target.id)


def _store(db: sa.Connection, target: Target, found: Mapping[str, tuple[Finding, str | None]]) -> None:
    added = upsert(db, findings)
    changes = {name: added.excluded[name] for name in ("finding", "reason", "at")}
    now = clock.now()
    db.execute(
        added.on_conflict_do_update(index_elements=["target_id", "table_name"], set_=changes),
        [
            {"target_id": target.id, "table_name": table, "finding": finding, "reason": reason, "at": now}
            for table, (finding, reason) in found.items()
        ],
    )


def _close(
    db: sa.Connection,
    pipeline: Pipeline,
    prefix: str,
    causes: set[str],
    resolution: str,
    quietly: bool = False,
) -> None:
    if causes:
        keep = set(open_causes(db, pipeline.workspace_id, prefix)) - causes
        quietly = quietly or len(causes) > _ANNOUNCED_AT_ONCE
        close_alerts(db, pipeline.workspace_id, prefix, resolution, keep=keep, quietly=quietly)
