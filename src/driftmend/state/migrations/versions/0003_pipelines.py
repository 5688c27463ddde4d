"""Create the tables for pipelines."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "pipelines",
        sa.Column("id", ID, nullable=False),
        sa.Column("workspace_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("capture", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("sealed_source", sa.LargeBinary(), nullable=False),
        sa.Column("options", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("inventory", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("schedule", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("next_due_at", sa.DateTime(timezone=True)),
        sa.Column("retry_at", sa.DateTime(timezone=True)),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="pipelines_workspace_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pipelines_pk"),
        sa.UniqueConstraint("workspace_id", "name", name="one_pipeline_a_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("pipelines_by_next_due_at", "pipelines", ["next_due_at"])
    op.create_index("pipelines_by_retry_at", "pipelines", ["retry_at"])
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline_id", ID, nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("open_trigger", sa.Text()),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text()),
        sa.Column("cycle", sa.Text()),
        sa.Column("verdict", sa.Text()),
        sa.Column("skipped", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("differing_rows", sa.BigInteger(), nullable=False),
        sa.Column("progress", sa.JSON(none_as_null=True)),
        sa.Column("waiting_for", sa.Text()),
        sa.Column("wake_at", sa.DateTime(timezone=True)),
        sa.Column("moves_seen", sa.BigInteger()),
        sa.Column("working_since", sa.DateTime(timezone=True)),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(
            ["pipeline_id"], ["pipelines.id"], name="runs_pipeline_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="runs_pk"),
        sa.UniqueConstraint("open_trigger", "pipeline_id", name="one_open_run_a_trigger"),
        sqlite_autoincrement=True,
    )
    op.create_index("runs_by_pipeline_id_ended_at", "runs", ["pipeline_id", "ended_at"])
    op.create_index("runs_by_pipeline_id_id", "runs", ["pipeline_id", "id"])
    op.create_table(
        "targets",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("sealed_url", sa.LargeBinary(), nullable=False),
        sa.Column("sealed_repair_url", sa.LargeBinary()),
        sa.Column("confirmation", sa.Text(), nullable=False),
        sa.Column("paused_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(
            ["pipeline_id"], ["pipelines.id"], name="targets_pipeline_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="targets_pk"),
        sa.UniqueConstraint("pipeline_id", "name", name="one_target_a_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "comparisons",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("differing_rows", sa.BigInteger(), nullable=False),
        sa.Column("sealed_report", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="comparisons_run_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="comparisons_pk"),
        sa.UniqueConstraint("run_id", "target", name="one_comparison_a_target"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "differences",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("first_number", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="differences_run_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="differences_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("differences_by_run_id_first_number", "differences", ["run_id", "first_number"])
    op.create_table(
        "findings",
        sa.Column("id", ID, nullable=False),
        sa.Column("target_id", ID, nullable=False),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("finding", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["target_id"], ["targets.id"], name="findings_target_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="findings_pk"),
        sa.UniqueConstraint("target_id", "table_name", name="one_finding_a_table"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "scans",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("done", sa.Boolean(), nullable=False),
        sa.Column("sealed_key", sa.LargeBinary()),
        sa.Column("rows", sa.JSON(none_as_null=True)),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("saved_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="scans_run_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="scans_pk"),
        sa.UniqueConstraint("run_id", "target", "table_name", name="one_scan_a_table"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "scan_suspects",
        sa.Column("id", ID, nullable=False),
        sa.Column("scan_id", ID, nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["scan_id"], ["scans.id"], name="scan_suspects_scan_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="scan_suspects_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("scan_suspects_by_scan_id", "scan_suspects", ["scan_id"])
