"""What a kind of repair supplies to the shared life cycle."""

import importlib
from abc import ABC, abstractmethod
from typing import Any, Literal

import sqlalchemy as sa

from driftmend.access.actors import Actor
from driftmend.repairs.records import Repair
from driftmend.state import State

Action = Literal["approve", "reject", "retry", "dismiss", "undo"]


class RepairKind(ABC):
    resumes: bool = True
    """Whether a repair found running with no live process is simply carried out again."""

    @abstractmethod
    def carry_out(self, state: State, repair: Repair) -> None:
        """Take a running repair to its next state with `records.move`."""

    @abstractmethod
    def undo(self, state: State, actor: Actor, repair: Repair) -> tuple[str | None, dict[str, Any]]:
        """Reverse what the repair changed. Returns a reason and details for the undone record."""

    @abstractmethod
    def describe(self, state: State, repair: Repair) -> list[str]:
        """The plan and its outcome as lines for a person."""

    def admit(self, state: State, db: sa.Connection, actor: Actor, repair: Repair, action: Action) -> None:
        """Called in the transaction of a person's action, before the move. Raise to refuse it."""
        return

    def started(self, state: State, db: sa.Connection, repair: Repair) -> None:
        """Called in the transaction that sets the repair running."""
        return


def kind_of(repair: Repair) -> RepairKind:
    """Kind `name` is `KIND` in `repairs/name/kind.py`, imported only when a repair needs it."""
    kind: RepairKind = importlib.import_module(f"driftmend.repairs.{repair.kind}.kind").KIND
    return kind
