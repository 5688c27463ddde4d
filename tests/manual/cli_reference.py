"""The text of docs/cli.md."""

import inspect
import re

import typer
from typer.core import TyperOption

from driftmend.cli import app

INTRODUCTION = """# Command reference

`scripts/cli-reference` writes this page from the commands' own help. Commands that report something take
`--json`, and those that use the state take `--workspace NAME`.

| exit code | meaning |
| --- | --- |
| 0 | Done: a match, a verified repair, or nothing to repair. |
| 1 | Drift or a fault was found, or a repair was skipped or failed. |
| 2 | The call was refused or could not run. |
| 3 | Inconclusive: a table was refused, rows are in flight, or keys were deferred. |
"""
ROOT = typer.main.get_command(app)


def commands(command=ROOT, path=("driftmend",)):
    if not hasattr(command, "list_commands"):
        yield path, command
        return
    for name in command.list_commands(None):
        yield from commands(command.get_command(None, name), (*path, name))


def _option(option, context):
    names, meaning = (cell.replace("|", "\\|") for cell in option.get_help_record(context))
    return f"| `{names}` | {' '.join(meaning.split())} |"


def reference():
    parts, seen = [INTRODUCTION], {}
    for path, command in commands():
        context = typer.Context(command)
        usage = re.sub(r"[{}]", "", " ".join(["", *command.collect_usage_pieces(context)[1:]])).upper()
        text, _, example = inspect.cleandoc(command.help or "").partition("Example: ")
        parts += [f"## {' '.join(path[1:])}\n", f"`{' '.join(path)}{usage}`\n", f"{text.strip()}\n"]
        parts += [f"```sh\n{example.strip()}\n```\n"] * bool(example)
        options = [each for each in command.params if isinstance(each, TyperOption) and not each.hidden]
        rows = [_option(each, context) for each in options if not {"--json", "--workspace"} & set(each.opts)]
        # A long list that several commands share stands once.
        shared = seen.get("compare", [])
        if shared and len(set(shared) & set(rows)) > 8:
            names = ", ".join(f"`{re.search(r'--[a-z-]+', row)[0]}`" for row in rows if row in shared)
            parts.append(f"As for [compare](#compare): {names}.\n")
            rows = [row for row in rows if row not in shared]
        seen[" ".join(path[1:])] = rows
        parts += ["\n".join(["| option | meaning |", "| --- | --- |", *rows, ""])] * bool(rows)
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
