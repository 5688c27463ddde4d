"""A workspace's metrics. They are read from the state, so every process reports the same."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from driftmend.pipelines.views import last_run_ids
from driftmend.state.tables.alerts import alerts, channels, outbox
from driftmend.state.tables.intake import datasets, held_rows, queued_conversations, writers
from driftmend.state.tables.pipelines import pipelines, runs
from driftmend.state.tables.repairs import repairs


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


GAUGES = [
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
