"""What the end of a pipeline's repairs means for its tables and its cycle."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from driftmend.pipelines import findings
from driftmend.pipelines.findings import Finding
from driftmend.pipelines.records import Pipeline
from driftmend.pipelines.runs import Cycle
from driftmend.repairs import records as repair_records
from driftmend.repairs.keys.recording import SOURCE_TABLES
from driftmend.repairs.records import Repair
from driftmend.repairs.states import HOLDS_SLOT, SUCCEEDED, RepairState
from driftmend.state.tables.pipelines import runs
from driftmend.state.tables.repairs import repairs


def note_late_repair(db: sa.Connection, pipeline: Pipeline, repair: Repair) -> None:
    """For an operator's repair, or a command that was retried after its cycle had ended."""
    together = repair_records.select(db, repairs.c.run_id == repair.run_id) if repair.run_id else [repair]
    on_target = [each for each in together if each.target == repair.target]
    note_repairs(db, pipeline, on_target, only=repair.details[SOURCE_TABLES])
    ended = (runs.c.id == repair.run_id) & runs.c.ended_at.is_not(None) & runs.c.cycle.is_not(None)
    if run := db.execute(sa.select(runs).where(ended)).first():
        db.execute(runs.update().where(ended).values(cycle=ended_cycle(together, run.error)))


def note_repairs(
    db: sa.Connection, pipeline: Pipeline, together: Sequence[Repair], only: Collection[str] | None = None
) -> None:
    """`together` are all the repairs of one run, or an operator's single one."""
    for target in pipeline.targets:
        by_table = defaultdict(list)
        for repair in together:
            for table in repair.details[SOURCE_TABLES] if repair.target == target.name else ():
                if only is None or table in only:
                    by_table[table].append(repair)
        found = {table: finding for table, its in by_table.items() if (finding := _finding(table, its))}
        findings.record(db, pipeline, target, found, alert=any(repair.automatic for repair in together))


def ended_cycle(together: Sequence[Repair], compare_error: str | None) -> Cycle:
    well = not compare_error and all(repair.state in SUCCEEDED for repair in together)
    return Cycle.COMPLETED if well else Cycle.BLOCKED


def _finding(table: str, its_repairs: Sequence[Repair]) -> tuple[Finding, str | None] | None:
    """None leaves what the compare found."""
    if any(repair.state in HOLDS_SLOT for repair in its_repairs):
        return None
    unmended = [repair for repair in its_repairs if not _has_mended(repair, table)]
    if not unmended:
        if any(left["table"] == table for repair in its_repairs for left in repair.details["left"]):
            return Finding.DEFERRED, "Some keys moved or were not chosen, and are left to the next compare."
        return Finding.REPAIRED, None
    worst = next((repair for repair in unmended if repair.state == RepairState.FAILED), unmended[0])
    if not worst.automatic or not worst.plan_hash:
        return None
    if worst.state == RepairState.FAILED:
        return Finding.FAILED, worst.reason
    if worst.state in (RepairState.SKIPPED, RepairState.EXPIRED):
        return Finding.SKIPPED, worst.reason
    return Finding.UNMENDED, f"Repair {worst.id} was {worst.state}."


def _has_mended(repair: Repair, table: str) -> bool:
    """A command can fail in one of its tables and still have verified the others."""
    failed_in = {left["table"] for left in repair.details["left"]}
    spared = (
        repair.state == RepairState.FAILED
        and len(failed_in) == len(repair.details.get("failedTables", ())) > 0
    )
    return repair.state in SUCCEEDED or (spared and table not in failed_in)
