"""Create the tables for repairs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "repaired_keys",
        sa.Column("key_hash", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("repair_id", ID, autoincrement=False, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("key_hash", "repair_id", name="repaired_keys_pk"),
    )
    op.create_table(
        "repairs",
        sa.Column("id", ID, nullable=False),
        sa.Column("workspace_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("automatic", sa.Boolean(), nullable=False),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("user_id", ID),
        sa.Column("pipeline_id", ID),
        sa.Column("run_id", ID),
        sa.Column("target", sa.Text()),
        sa.Column("slot", sa.Text()),
        sa.Column("held_slot", sa.Text()),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("plan_hash", sa.Text()),
        sa.Column("approved_by", sa.Text()),
        sa.Column("details", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("not_before", sa.DateTime(timezone=True)),
        sa.Column("expires_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="repairs_user_id_fk", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="repairs_workspace_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="repairs_pk"),
        sa.UniqueConstraint("workspace_id", "held_slot", name="one_repair_a_slot"),
        sqlite_autoincrement=True,
    )
    op.create_index("repairs_by_pipeline_id_id", "repairs", ["pipeline_id", "id"])
    op.create_index("repairs_by_run_id", "repairs", ["run_id"])
    op.create_index("repairs_by_slot", "repairs", ["slot"])
    op.create_index("repairs_by_state_pipeline_id", "repairs", ["state", "pipeline_id"])
    op.create_index("repairs_by_workspace_id_id", "repairs", ["workspace_id", "id"])
    op.create_table(
        "old_values",
        sa.Column("id", ID, nullable=False),
        sa.Column("repair_id", ID, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("sealed", sa.LargeBinary()),
        sa.Column("expires_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(
            ["repair_id"], ["repairs.id"], name="old_values_repair_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="old_values_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("old_values_by_expires_at", "old_values", ["expires_at"])
    op.create_index("old_values_by_repair_id", "old_values", ["repair_id"])
    op.create_table(
        "repair_events",
        sa.Column("id", ID, nullable=False),
        sa.Column("repair_id", ID, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("note", sa.Text()),
        sa.ForeignKeyConstraint(
            ["repair_id"], ["repairs.id"], name="repair_events_repair_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="repair_events_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("repair_events_by_repair_id", "repair_events", ["repair_id"])
    op.create_table(
        "repair_payloads",
        sa.Column("id", ID, nullable=False),
        sa.Column("repair_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repair_id"], ["repairs.id"], name="repair_payloads_repair_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="repair_payloads_pk"),
        sa.UniqueConstraint("repair_id", "name", name="one_payload_a_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "repair_tables",
        sa.Column("id", ID, nullable=False),
        sa.Column("repair_id", ID, nullable=False),
        sa.Column("database", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repair_id"], ["repairs.id"], name="repair_tables_repair_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="repair_tables_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("repair_tables_by_database_name", "repair_tables", ["database", "name"])
    op.create_index("repair_tables_by_repair_id", "repair_tables", ["repair_id"])
