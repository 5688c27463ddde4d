"""A workspace's metrics. They are read from the state, so every process reports the same."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from driftmend import clock
from driftmend.pipelines.views import last_run_ids
from driftmend.state.columns import Instant
from driftmend.state.tables.alerts import alerts, channels, outbox
from driftmend.state.tables.intake import datasets, held_rows, queued_conversations, writers
from driftmend.state.tables.pipelines import pipelines, runs, targets
from driftmend.state.tables.repairs import repairs
from driftmend.state.tables.replication import batches, replicas, streams


@dataclass(frozen=True)
class Gauge:
    name: str
    meaning: str
    query: Callable[[int], sa.Select[*tuple[Any, ...]]]
    """For a workspace's id. The last column is the value, and the others are labels."""


def as_number(value: Any) -> float:
    return value.timestamp() if isinstance(value, datetime) else float(value or 0)


def _count(*labels: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*labels, sa.func.count().label("count")).group_by(*labels)


def _of_last_run(column: sa.ColumnElement[Any], workspace: int) -> sa.Select[*tuple[Any, ...]]:
    last = last_run_ids(pipelines.c.workspace_id == workspace, with_verdict=True)
    return (
        sa.select(pipelines.c.name.label("pipeline"), column)
        .join_from(runs, pipelines)
        .where(runs.c.id.in_(last))
    )


class _Age(sa.TypeDecorator[float]):
    """An instant, read as the seconds since."""

    impl = Instant
    cache_ok = True

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> float:
        return max(0.0, (clock.now() - value).total_seconds()) if value else 0.0


def _of_each_target(value: sa.ColumnElement[Any], workspace: int) -> sa.Select[*tuple[Any, ...]]:
    names = (pipelines.c.name.label("pipeline"), targets.c.name.label("target"))
    joined = pipelines.join(targets).join(replicas).outerjoin(batches)
    return (
        sa.select(*names, value)
        .select_from(joined)
        .where(pipelines.c.workspace_id == workspace)
        .group_by(*names)
    )


def _of_each_stream(value: sa.ColumnElement[Any], workspace: int) -> sa.Select[*tuple[Any, ...]]:
    query = sa.select(pipelines.c.name.label("pipeline"), value).join_from(pipelines, streams)
    return query.where(pipelines.c.workspace_id == workspace, value.is_not(None))


GAUGES = [
    Gauge(
        "replication_lag_seconds",
        "How long the oldest captured change has waited for a target.",
        partial(_of_each_target, sa.func.min(batches.c.captured_at, type_=_Age)),
    ),
    Gauge(
        "replication_pending_keys",
        "Changed keys that wait for a target.",
        partial(_of_each_target, sa.func.sum(batches.c.size)),
    ),
    Gauge(
        "replication_halted_tables",
        "Tables that have apply debt, have stopped or need a resync.",
        partial(
            _of_each_target, sa.func.count(sa.case((replicas.c.halt.is_not(None), replicas.c.id)).distinct())
        ),
    ),
    Gauge(
        "replication_read_timestamp_seconds",
        "When a source's changes were last read to their end.",
        partial(_of_each_stream, streams.c.read_at),
    ),
    Gauge(
        "replication_retained_bytes",
        "Log that a source keeps for a pipeline.",
        partial(_of_each_stream, streams.c.retained_bytes),
    ),
    Gauge(
        "differing_rows",
        "Rows that differed in a pipeline's last compare.",
        partial(_of_last_run, runs.c.differing_rows),
    ),
    Gauge(
        "last_compare_timestamp_seconds",
        "When a pipeline's last compare that reached a verdict began.",
        partial(_of_last_run, runs.c.created_at),
    ),
    Gauge(
        "next_compare_timestamp_seconds",
        "When a pipeline's next scheduled compare is due.",
        lambda workspace: sa.select(pipelines.c.name.label("pipeline"), pipelines.c.next_due_at).where(
            pipelines.c.workspace_id == workspace, pipelines.c.next_due_at.is_not(None)
        ),
    ),
    Gauge(
        "held_rows",
        "Rows that wait for a missing or invalid field.",
        lambda workspace: (
            _count(datasets.c.name.label("dataset"))
            .join_from(datasets, held_rows, held_rows.c.dataset_id == datasets.c.id)
            .where(datasets.c.workspace_id == workspace)
        ),
    ),
    Gauge(
        "queued_conversations",
        "Conversations that are not yet captured.",
        lambda workspace: (
            _count(writers.c.name.label("pipeline"))
            .join_from(writers, queued_conversations, queued_conversations.c.writer_id == writers.c.id)
            .where(writers.c.workspace_id == workspace)
        ),
    ),
    Gauge(
        "open_alerts",
        "Alerts that are open.",
        lambda workspace: _count(alerts.c.severity).where(
            alerts.c.workspace_id == workspace, alerts.c.open_cause.is_not(None)
        ),
    ),
    Gauge(
        "repairs",
        "Repair records.",
        lambda workspace: _count(repairs.c.kind, repairs.c.state).where(repairs.c.workspace_id == workspace),
    ),
    Gauge(
        "outbox_messages",
        "Messages that a channel has not yet taken.",
        lambda workspace: (
            _count(channels.c.name.label("channel"))
            .join_from(channels, outbox)
            .where(channels.c.workspace_id == workspace)
        ),
    ),
]
