"""What contract repairs keep beside the repair record."""

import sqlalchemy as sa

from driftmend.state.columns import Id, Instant, Json, Text, belongs_to, optional, required, table

attempts = table(
    "attempts",
    belongs_to("repair_id", "repairs"),
    belongs_to("writer_id", "writers"),
    # A question about a name that only visitors send counts against no limit.
    required("is_free", sa.Boolean),
    optional("charged_at", Instant),
    required("lifts_debounce", sa.Boolean),
    # The writer's revision and contracts as the repair last saw them.
    required("basis", Text),
    optional("machine", Text),
    optional("process", Text),
    # Intake's last id when the plan was applied. Only what came later is evidence.
    optional("applied_after", Id),
    required("announced_generation", sa.Integer),
    sa.UniqueConstraint("repair_id", name="one_attempt_a_repair"),
    sa.Index(None, "writer_id"),
    sa.Index(None, "charged_at"),
)

attempt_causes = table(
    "attempt_causes",
    belongs_to("repair_id", "repairs"),
    # Not a foreign key: a pooled cause is forgotten once its name is declared.
    required("cause_id", Id),
    required("dataset", Text),
    required("kind", Text),
    required("field", Text),
    required("samples", Json),
    # Whether the applied plan set out to end it, and whether an execution has since borne that out.
    required("is_addressed", sa.Boolean),
    required("is_borne_out", sa.Boolean),
    sa.UniqueConstraint("repair_id", "cause_id", name="one_entry_a_cause"),
)

answers = table(
    "answers",
    belongs_to("writer_id", "writers"),
    required("dataset", Text),
    required("name", Text),
    required("field", Text),
    required("is_same", sa.Boolean),
    sa.UniqueConstraint("writer_id", "dataset", "name", "field", name="one_answer_a_pair"),
)

# How far the verifier has read a writer's executions.
verifier_positions = table(
    "verifier_positions",
    belongs_to("writer_id", "writers"),
    required("execution_id", Id),
    sa.UniqueConstraint("writer_id", name="one_position_a_writer"),
)

model_calls = table(
    "model_calls",
    belongs_to("workspace_id", "workspaces"),
    required("at", Instant),
    required("tokens", Id),
    sa.Index(None, "workspace_id", "at"),
)
