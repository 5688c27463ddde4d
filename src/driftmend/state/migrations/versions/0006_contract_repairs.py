"""Create the tables for contract repairs."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "model_calls",
        sa.Column("id", ID, nullable=False),
        sa.Column("workspace_id", ID, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("tokens", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="model_calls_workspace_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="model_calls_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("model_calls_by_workspace_id_at", "model_calls", ["workspace_id", "at"])
    op.create_table(
        "answers",
        sa.Column("id", ID, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("field", sa.Text(), nullable=False),
        sa.Column("is_same", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["writer_id"], ["writers.id"], name="answers_writer_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="answers_pk"),
        sa.UniqueConstraint("writer_id", "dataset", "name", "field", name="one_answer_a_pair"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "attempt_causes",
        sa.Column("id", ID, nullable=False),
        sa.Column("repair_id", ID, nullable=False),
        sa.Column("cause_id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("field", sa.Text(), nullable=False),
        sa.Column("samples", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("is_addressed", sa.Boolean(), nullable=False),
        sa.Column("is_borne_out", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repair_id"], ["repairs.id"], name="attempt_causes_repair_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="attempt_causes_pk"),
        sa.UniqueConstraint("repair_id", "cause_id", name="one_entry_a_cause"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "attempts",
        sa.Column("id", ID, nullable=False),
        sa.Column("repair_id", ID, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("is_free", sa.Boolean(), nullable=False),
        sa.Column("charged_at", sa.DateTime(timezone=True)),
        sa.Column("lifts_debounce", sa.Boolean(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("machine", sa.Text()),
        sa.Column("process", sa.Text()),
        sa.Column("applied_after", ID),
        sa.Column("announced_generation", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repair_id"], ["repairs.id"], name="attempts_repair_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["writer_id"], ["writers.id"], name="attempts_writer_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="attempts_pk"),
        sa.UniqueConstraint("repair_id", name="one_attempt_a_repair"),
        sqlite_autoincrement=True,
    )
    op.create_index("attempts_by_charged_at", "attempts", ["charged_at"])
    op.create_index("attempts_by_writer_id", "attempts", ["writer_id"])
    op.create_table(
        "verifier_positions",
        sa.Column("id", ID, nullable=False),
        sa.Column("writer_id", ID, nullable=False),
        sa.Column("execution_id", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["writer_id"], ["writers.id"], name="verifier_positions_writer_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="verifier_positions_pk"),
        sa.UniqueConstraint("writer_id", name="one_position_a_writer"),
        sqlite_autoincrement=True,
    )
