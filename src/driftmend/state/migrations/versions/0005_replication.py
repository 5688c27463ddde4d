"""Create the tables for replication."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "outages",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline_id", ID, nullable=False),
        sa.Column("target_id", sa.BigInteger(), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["pipeline_id"], ["pipelines.id"], name="outages_pipeline_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="outages_pk"),
        sa.UniqueConstraint("pipeline_id", "target_id", name="one_outage_a_place"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "streams",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("position", sa.JSON(none_as_null=True)),
        sa.Column("marks", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("cascades", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("asked", sa.BigInteger(), nullable=False),
        sa.Column("answered", sa.BigInteger(), nullable=False),
        sa.Column("read_at", sa.DateTime(timezone=True)),
        sa.Column("retained_bytes", sa.BigInteger()),
        sa.Column("lost", sa.Text()),
        sa.ForeignKeyConstraint(
            ["pipeline_id"], ["pipelines.id"], name="streams_pipeline_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="streams_pk"),
        sa.UniqueConstraint("pipeline_id", name="one_stream_a_pipeline"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "replicas",
        sa.Column("id", ID, nullable=False),
        sa.Column("target_id", ID, nullable=False),
        sa.Column("schema", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("overwrite", sa.Boolean(), nullable=False),
        sa.Column("shape", sa.JSON(none_as_null=True)),
        sa.Column("reads", sa.Text()),
        sa.Column("writes", sa.Text()),
        sa.Column("sealed_cursor", sa.LargeBinary()),
        sa.Column("rows_copied", sa.BigInteger(), nullable=False),
        sa.Column("rows_estimate", sa.BigInteger(), nullable=False),
        sa.Column("halt", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("halted_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(
            ["target_id"], ["targets.id"], name="replicas_target_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="replicas_pk"),
        sa.UniqueConstraint("target_id", "schema", "name", name="one_replica_a_table"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "batches",
        sa.Column("id", ID, nullable=False),
        sa.Column("replica_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.Column("captured_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("is_debt", sa.Boolean(), nullable=False),
        sa.Column("repair_id", ID),
        sa.ForeignKeyConstraint(
            ["repair_id"], ["repairs.id"], name="batches_repair_id_fk", ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["replica_id"], ["replicas.id"], name="batches_replica_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="batches_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("batches_by_replica_id_number_id", "batches", ["replica_id", "number", "id"])
