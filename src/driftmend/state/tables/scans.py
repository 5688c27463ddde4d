"""How far the large tables of an unfinished compare have been scanned."""

import sqlalchemy as sa

from driftmend.state.columns import Instant, Json, Text, belongs_to, optional, required, table

scans = table(
    "scans",
    belongs_to("run_id", "runs"),
    required("target", Text),
    required("table_name", Text),
    # Of all that decides the result. NULL once the progress may no longer outlive the run's worker.
    optional("fingerprint", Text),
    # Whether another worker may take it.
    required("shared", sa.Boolean),
    required("done", sa.Boolean),
    # Every key below this one is counted in `rows` and, if suspect, is in `scan_suspects`.
    optional("sealed_key", sa.LargeBinary),
    optional("rows", Json),
    required("created_at", Instant),
    optional("saved_at", Instant),
    sa.UniqueConstraint("run_id", "target", "table_name", name="one_scan_a_table"),
)

scan_suspects = table(
    "scan_suspects",
    belongs_to("scan_id", "scans"),
    required("sealed", sa.LargeBinary),
    sa.Index(None, "scan_id"),
)
