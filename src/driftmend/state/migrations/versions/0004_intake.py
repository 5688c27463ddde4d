"""Create the tables for intake."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "deliveries",
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("submission_id", ID, nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("answer", sa.Text()),
        sa.PrimaryKeyConstraint("writer_id", "digest", name="one_delivery_a_key"),
    )
    op.create_table(
        "executions",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("dataset_id", ID),
        sa.Column("submission_id", ID, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("contract_version", sa.Integer()),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("blocked", sa.Boolean(), nullable=False),
        sa.Column("written", sa.Integer(), nullable=False),
        sa.Column("held", sa.Integer(), nullable=False),
        sa.Column("clean", sa.Integer(), nullable=False),
        sa.Column("filled", sa.Text(), nullable=False),
        sa.Column("faults", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="executions_pk"),
    )
    op.create_index("executions_by_writer_id_id", "executions", ["writer_id", "id"])
    op.create_table(
        "held_rows",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("submission_id", ID, nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("faults", sa.Text(), nullable=False),
        sa.Column("sent", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="held_rows_pk"),
    )
    op.create_index("held_rows_by_dataset_id_id", "held_rows", ["dataset_id", "id"])
    op.create_table(
        "intake_ledger",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("last_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("id", name="intake_ledger_pk"),
    )
    op.create_table(
        "queued_conversations",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("submission_id", ID, nullable=False),
        sa.Column("event", sa.Integer(), nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("failed_under", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="queued_conversations_pk"),
    )
    op.create_index(
        "queued_conversations_by_writer_id_failed_under_id",
        "queued_conversations",
        ["writer_id", "failed_under", "id"],
    )
    op.create_table(
        "submissions",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("dataset", sa.Text()),
        sa.Column("zone", sa.Text()),
        sa.Column("redelivered", sa.Text()),
        sa.Column("undecided", sa.Text()),
        sa.Column("events", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="submissions_pk"),
    )
    op.create_index("submissions_by_writer_id_id", "submissions", ["writer_id", "id"])
    op.create_table(
        "visitor_rates",
        sa.Column("visitor_hash", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("rested_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("visitor_hash", name="visitor_rates_pk"),
    )
    op.create_table(
        "datasets",
        sa.Column("id", ID, nullable=False),
        sa.Column("workspace_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("layout", sa.Text(), nullable=False),
        sa.Column("keep_days", sa.Integer()),
        sa.Column("keep_submission_days", sa.Integer()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="datasets_workspace_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="datasets_pk"),
        sa.UniqueConstraint("workspace_id", "name", name="one_dataset_a_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "contract_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("note", sa.Text()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name="contract_versions_dataset_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="contract_versions_pk"),
        sa.UniqueConstraint("dataset_id", "version", name="one_contract_a_version"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "writers",
        sa.Column("id", ID, nullable=False),
        sa.Column("workspace_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("owner_id", ID, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("edition", sa.Text(), nullable=False),
        sa.Column("is_public", sa.Boolean(), nullable=False),
        sa.Column("repairs_enabled", sa.Boolean(), nullable=False),
        sa.Column("settings", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("sealed_secret", sa.LargeBinary()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("retired_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(["owner_id"], ["users.id"], name="writers_owner_id_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="writers_workspace_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="writers_pk"),
        sa.UniqueConstraint("workspace_id", "name", name="one_writer_a_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "causes",
        sa.Column("id", ID, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("field", sa.Text(), nullable=False),
        sa.Column("pooled", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("rows", ID, nullable=False),
        sa.Column("submissions", ID, nullable=False),
        sa.Column("held", ID, nullable=False),
        sa.Column("samples", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("first_seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_execution_id", ID, nullable=False),
        sa.Column("queued_at", sa.DateTime(timezone=True)),
        sa.Column("closed_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name="causes_dataset_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["writer_id"], ["writers.id"], name="causes_writer_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="causes_pk"),
        sa.UniqueConstraint("writer_id", "dataset_id", "kind", "field", "pooled", name="one_record_a_cause"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "writer_links",
        sa.Column("id", ID, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("is_current", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name="writer_links_dataset_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["writer_id"], ["writers.id"], name="writer_links_writer_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="writer_links_pk"),
        sa.UniqueConstraint("writer_id", "dataset_id", name="one_link_a_pair"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "writer_revisions",
        sa.Column("id", ID, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("source", sa.LargeBinary(), nullable=False),
        sa.Column("names", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("dataset_ids", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("note", sa.Text()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["writer_id"], ["writers.id"], name="writer_revisions_writer_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="writer_revisions_pk"),
        sa.UniqueConstraint("writer_id", "number", name="one_revision_a_number"),
        sqlite_autoincrement=True,
    )
