"""`event-pipeline`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from driftmend.cli.output import JsonFlag, WorkspaceOption
from driftmend.cli.session import LimitOption, enter, report, report_list
from driftmend.cli.writers import OwnerOption, add_shared_commands, report_published
from driftmend.documents import read_file
from driftmend.intake import publishing, writer_views
from driftmend.intake.events.mapping import read_mapping

app = typer.Typer(help="Manage event pipelines: webhooks and conversations that write to datasets.")


@app.command("create")
def create(
    name: str,
    file: Path,
    repair: Annotated[bool, typer.Option("--repair", help="Let its contract faults start repairs.")] = False,
    owner: OwnerOption = None,
    workspace: WorkspaceOption = "default",
    as_json: JsonFlag = False,
) -> None:
    """Make an event pipeline. Example: driftmend event-pipeline create shop shop.yaml"""
    mapping = read_mapping(read_file(file), str(file))
    report_published(
        publishing.create_pipeline(*enter(workspace), name, mapping, repair=repair, owner=owner), as_json
    )


@app.command("update")
def update(
    name: str,
    file: Annotated[Path | None, typer.Argument()] = None,
    repair: Annotated[
        bool | None, typer.Option("--repair/--no-repair", help="Whether faults start repairs.")
    ] = None,
    owner: OwnerOption = None,
    workspace: WorkspaceOption = "default",
    as_json: JsonFlag = False,
) -> None:
    """Make a new revision, or change settings. Example: driftmend event-pipeline update shop shop.yaml"""
    mapping = read_mapping(read_file(file), str(file)) if file else None
    report_published(
        publishing.update_pipeline(*enter(workspace), name, mapping, repair=repair, owner=owner), as_json
    )


@app.command("secret")
def secret(
    name: str,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Read the sender's own secret, instead of making one.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Accept no more signatures.")] = False,
    workspace: WorkspaceOption = "default",
    as_json: JsonFlag = False,
) -> None:
    """Set the secret that webhooks are signed with.

    Example: driftmend event-pipeline secret shop --stdin < stripe-secret.txt
    """
    done = publishing.set_secret(*enter(workspace), name, sys.stdin.read() if stdin else None, remove=remove)
    report(done, as_json, done["secret"] or f"The secret of {name} was {'removed' if remove else 'set'}.")


@app.command("conversations")
def conversations(
    name: str, limit: LimitOption = None, workspace: WorkspaceOption = "default", as_json: JsonFlag = False
) -> None:
    """List the conversations that are still queued."""
    columns = {"submission": "submission", "at": "receivedAt", "blocked": "blocked"}
    report_list(
        partial(writer_views.list_conversations, *enter(workspace), name),
        as_json,
        columns,
        "None is queued.",
        limit,
    )


add_shared_commands(app, "event-pipeline")
