"""`doctor --capture`: what built-in replication still lacks."""

from typing import NoReturn

import typer

from driftmend.cli.output import Exit, print_json, say
from driftmend.comparison.options import Options
from driftmend.engines import connect_pair
from driftmend.replication.checks import source_problems, target_problems
from driftmend.replication.layout import Layout


def check_replication(
    source_url: str, target_url: str, capture: str, options: Options, as_json: bool
) -> NoReturn:
    with connect_pair(source_url, target_url, timeout=options.statement_timeout) as (source, target):
        layout = Layout(source, options, strict=True)
        found = {
            "source": source_problems(source, layout, capture),
            "target": target_problems(target, layout, ()),
        }
        servers = {"source": source, "target": target}
    problems = [
        {"neededFor": "replication", "where": where, "problem": each.cause, "fix": each.fix or None}
        for where, listed in found.items()
        for each in listed
    ]
    if as_json:
        about = {name: {"url": str(each.url), "version": each.version} for name, each in servers.items()}
        print_json(about | {"capture": capture, "canReplicate": not problems, "problems": problems})
    else:
        say(*(f"{name.capitalize()}: {each.version} at {each.url}" for name, each in servers.items()))
        say("", f"Replication of {len(layout.tables)} table(s) by {capture}: {'not ' * bool(problems)}ready")
        for each in problems:
            say(
                f"  At the {each['where']}: {each['problem']}",
                *([f"    {each['fix']}"] if each["fix"] else []),
            )
    raise typer.Exit(Exit.DRIFT if problems else Exit.DONE)
