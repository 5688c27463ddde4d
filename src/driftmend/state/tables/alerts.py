import sqlalchemy as sa

from driftmend.state.columns import Instant, Json, Text, belongs_to, optional, required, table

alerts = table(
    "alerts",
    belongs_to("workspace_id", "workspaces"),
    required("cause", Text),
    # The cause again while the alert is open, and NULL afterwards.
    optional("open_cause", Text),
    required("title", Text),
    required("severity", Text),
    required("detail", Text),
    required("subject", Json),
    required("opened_at", Instant),
    required("updated_at", Instant),
    optional("closed_at", Instant),
    optional("resolution", Text),
    sa.UniqueConstraint("workspace_id", "open_cause", name="one_open_alert_a_cause"),
    sa.Index(None, "workspace_id", "id"),
)

channels = table(
    "channels",
    belongs_to("workspace_id", "workspaces"),
    required("name", Text),
    required("service", Text),
    required("sealed_url", sa.LargeBinary),
    required("failures", sa.Integer, default=0),
    optional("retry_at", Instant),
    optional("last_sent_at", Instant),
    required("created_at", Instant),
    sa.UniqueConstraint("workspace_id", "name", name="one_channel_a_name"),
)

# Messages that a channel has not yet accepted.
outbox = table(
    "outbox",
    belongs_to("channel_id", "channels"),
    required("title", Text),
    required("body", Text),
    required("severity", Text),
    required("created_at", Instant),
    sa.Index(None, "channel_id", "id"),
)
