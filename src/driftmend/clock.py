"""The one place that reads the wall clock. Call it as `clock.now()`, so that tests can move it."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
