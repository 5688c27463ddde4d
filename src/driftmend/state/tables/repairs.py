import sqlalchemy as sa

from driftmend.state.columns import (
    Id,
    Instant,
    Json,
    Text,
    belongs_to,
    metadata,
    optional,
    refers_to,
    required,
    table,
)

repairs = table(
    "repairs",
    belongs_to("workspace_id", "workspaces"),
    required("kind", Text),
    required("state", Text),
    optional("reason", Text),
    required("subject", Text),
    required("automatic", sa.Boolean),
    required("requested_by", Text),
    refers_to("user_id", "users"),
    # Not foreign keys: a repair's history and undo outlive its pipeline and its run.
    optional("pipeline_id", Id),
    optional("run_id", Id),
    optional("target", Text),
    optional("slot", Text),
    # The slot again while the state is one that holds it, and NULL otherwise.
    optional("held_slot", Text),
    required("generation", sa.Integer),
    optional("plan_hash", Text),
    optional("approved_by", Text),
    required("details", Json),
    required("created_at", Instant),
    required("updated_at", Instant),
    optional("not_before", Instant),
    optional("expires_at", Instant),
    sa.UniqueConstraint("workspace_id", "held_slot", name="one_repair_a_slot"),
    sa.Index(None, "workspace_id", "id"),
    sa.Index(None, "state", "pipeline_id"),
    sa.Index(None, "pipeline_id", "id"),
    sa.Index(None, "run_id"),
    sa.Index(None, "slot"),
)

# Apart from the record, so that lists never read a large plan.
repair_payloads = table(
    "repair_payloads",
    belongs_to("repair_id", "repairs"),
    required("name", Text),
    required("sealed", sa.LargeBinary),
    sa.UniqueConstraint("repair_id", "name", name="one_payload_a_name"),
)

repair_events = table(
    "repair_events",
    belongs_to("repair_id", "repairs"),
    required("at", Instant),
    required("state", Text),
    required("by", Text),
    optional("note", Text),
    sa.Index(None, "repair_id"),
)

repair_tables = table(
    "repair_tables",
    belongs_to("repair_id", "repairs"),
    required("database", Text),
    required("name", Text),
    sa.Index(None, "repair_id"),
    sa.Index(None, "database", "name"),
)

old_values = table(
    "old_values",
    belongs_to("repair_id", "repairs"),
    required("status", Text),
    required("size", sa.Integer),
    # NULL once the values have expired.
    optional("sealed", sa.LargeBinary),
    optional("expires_at", Instant),
    sa.Index(None, "repair_id"),
    sa.Index(None, "expires_at"),
)

repaired_keys = sa.Table(
    "repaired_keys",
    metadata,
    required("key_hash", sa.BigInteger, primary_key=True, autoincrement=False),
    required("repair_id", Id, primary_key=True, autoincrement=False),
    required("at", Instant),
)
