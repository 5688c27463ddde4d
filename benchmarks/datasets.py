"""Listing, exporting, changing and erasing a large dataset, as whole commands. Prints a Markdown table."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import DRIFTMEND, Figure, print_markdown, progress, run
from driftmend.state import open_state
from tests.intake.site import Site, contract
from tests.servers.postgres import Postgres

BATCH = 1000
FIELDS = {"email": "email", "plan": "string", "seats": "integer", "total": "number"}


def fill(count):
    """Every event also has a `source`, which the contract does not declare yet."""
    site = Site(open_state())
    site.dataset("d", "email", **FIELDS)
    site.pipeline("in", {"dataset": "d"})
    for start in range(0, count, BATCH):
        numbers = range(start, start + BATCH)
        rest = {"plan": "team", "total": 149.5, "source": "ad"}
        site.send("in", [{"email": f"p{n}@example.com", "seats": n % 50, **rest} for n in numbers])
    site.state.close()


def steps(folder, count):
    """Each with its command, and a test of what that prints."""

    def update(**fields):
        path = folder / f"{'-'.join(fields)}.json"
        path.write_text(json.dumps(contract("email", **FIELDS | fields).schema))
        return f"update d --contract {path} --json"

    def lines(expected):
        return lambda out: out.count("\n") == expected

    def says(name, expected):
        return lambda out: json.loads(out)[name] == expected

    def filled(out):
        return json.loads(out)["replayed"]["filled"] == count

    where = f"--where email=p{count - 1}@example.com"
    return {
        "list 50 rows": ("rows d --limit 50", lines(51)),
        "list by value": (f"rows d {where}", lines(2)),
        "export as CSV": ("export d", lines(count + 1)),
        "export as JSON Lines": ("export d --format jsonl", lines(count)),
        "add a field": (update(note="string"), says("version", 2)),
        "add a field that kept values fill": (update(source="string"), filled),
        "change a field's type": (update(source="string", seats="number"), says("version", 4)),
        "erase by value": (f"erase d {where} --yes --json", says("events", 1)),
        "erase all": ("erase d --all --yes --json", says("events", count - 1)),
    }


def measure(count, url):
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DRIFTMEND_HOME=folder, DRIFTMEND_STATE_URL=url)
        fill(count)
        for title, (command, is_right) in steps(Path(folder), count).items():
            done = run([DRIFTMEND, "dataset", *command.split()])
            if done.code or not is_right(done.out):
                sys.exit(f"{title} went wrong:\n{done.out[:2000]}{done.err[-2000:]}")
            progress(f"  {title}: {(figure := Figure(done.seconds, done.megabytes))}")
            yield title, figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="A multiple of 1,000.")
    parser.add_argument("--postgres", action="store_true", help="Keep the state in PostgreSQL.")
    options = parser.parse_args()
    if options.postgres:
        with Postgres(durable=True) as server:
            figures = list(measure(options.rows, server.database().url))
    else:
        figures = list(measure(options.rows, ""))
    print_markdown(["command", "time and peak memory"], figures)


if __name__ == "__main__":
    main()
