import sqlalchemy as sa

from driftmend.state.columns import Instant, Json, Text, belongs_to, optional, required, table

workspaces = table(
    "workspaces",
    required("name", Text),
    required("settings", Json),
    required("created_at", Instant),
    sa.UniqueConstraint("name", name="one_workspace_a_name"),
)

users = table(
    "users",
    belongs_to("workspace_id", "workspaces"),
    required("name", Text),
    required("role", Text),
    required("approval", Text),
    optional("password_hash", Text),
    required("created_at", Instant),
    optional("disabled_at", Instant),
    sa.UniqueConstraint("workspace_id", "name", name="one_user_a_name"),
)

tokens = table(
    "tokens",
    belongs_to("user_id", "users"),
    required("hash", Text),
    optional("label", Text),
    required("created_at", Instant),
    optional("expires_at", Instant),
    optional("last_used_at", Instant),
    optional("revoked_at", Instant),
    sa.UniqueConstraint("hash", name="one_token_a_hash"),
)

audit_log = table(
    "audit_log",
    belongs_to("workspace_id", "workspaces"),
    required("at", Instant),
    optional("user_name", Text),
    required("via", Text),
    required("action", Text),
    required("subject", Text),
    required("details", Json),
    sa.Index(None, "workspace_id", "id"),
)

# A browser that is signed in to the console.
sessions = table(
    "sessions",
    belongs_to("user_id", "users"),
    required("hash", Text),
    required("expires_at", Instant),
    sa.UniqueConstraint("hash", name="one_session_a_hash"),
)

sign_in_links = table(
    "sign_in_links",
    belongs_to("user_id", "users"),
    required("hash", Text),
    required("expires_at", Instant),
    sa.UniqueConstraint("hash", name="one_sign_in_link_a_hash"),
)

# Tries of a password that have not succeeded. The account is hashed: people mistype a password as their name.
password_attempts = table(
    "password_attempts",
    required("account", Text),
    required("address", Text),
    required("at", Instant),
    sa.Index(None, "account"),
    sa.Index(None, "address"),
    sa.Index(None, "at"),
)
