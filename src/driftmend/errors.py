"""Errors that a user can act on. Anything else that escapes is a bug."""


class DriftmendError(Exception):
    """A call was refused or could not run. `cause` says why and `hint` says what to do next."""

    def __init__(self, cause: str, hint: str | None = None) -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        if not self.hint:
            return self.cause
        stop = "" if self.cause.endswith((".", "?", "!")) else "."
        return f"{self.cause}{stop} {self.hint}"


class InvalidInput(DriftmendError):
    """The caller gave something that cannot be used. `field` names it, for forms and the API."""

    def __init__(self, cause: str, hint: str | None = None, *, field: str | None = None) -> None:
        super().__init__(cause, hint)
        self.field = field


class NotFound(DriftmendError):
    """The named thing does not exist, or not in the caller's workspace."""


class Conflict(DriftmendError):
    """The call is valid, but not in the present state."""


class Forbidden(DriftmendError):
    """The caller may not do this."""


class Unavailable(DriftmendError):
    """A database or other service cannot be reached. The same call may work later."""
