"""Intake beside Datasette's write API and dlt. Prints a Markdown table.

Each figure is the median of alternating runs. After every run the rows are counted in the database.
"""

import argparse
import contextlib
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from functools import partial
from pathlib import Path

from benchmarks.measure import DRIFTMEND, judged, peer_environment, print_markdown, progress
from tests.servers.databases import Db
from tests.servers.postgres import Postgres
from tests.servers.process import free_port, wait_until

CONNECTIONS = 64
BATCH = 1000
EVENT = {"email": "ada@example.com", "plan": "team", "seats": 12, "total": 149.5}
# The required field was renamed: an unknown field, a missing one, and a held row.
FAULTY = {"e_mail": "ada@example.com", "plan": "team", "seats": 12, "total": 149.5}
CONTRACT = {
    "type": "object",
    "required": ["email", "plan"],
    "properties": {
        "email": {"type": "string", "format": "email"},
        "plan": {"type": "string"},
        "seats": {"type": "integer", "minimum": 1},
        "total": {"type": "number"},
    },
}
# One load of all the batches, by COPY, with start-up left out: dlt at its best.
DLT = """
import json, sys, time, dlt
url, folder, event, batches, size = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), *map(int, sys.argv[4:])
pipeline = dlt.pipeline("bench", folder, destination=dlt.destinations.postgres(url), dataset_name="bench")
load = lambda pages, **options: pipeline.run(pages, table_name="events", loader_file_format="csv", **options)
load([event])
began = time.perf_counter()
load(([dict(event) for _ in range(size)] for _ in range(batches)), schema_contract="freeze")
print(time.perf_counter() - began)
"""


@contextlib.contextmanager
def serving(command, address, environment=None):
    def ready():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(address).status == 200

    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(ready, f"{command[0]} to listen")
        yield
    finally:
        process.terminate()
        process.wait()


def wrk(folder, url, token, body, seconds):
    """The number of requests that were answered, and the seconds that it took."""
    script = folder / "post.lua"
    script.write_text(f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(body)}]==]\n')
    headers = ["-H", f"Authorization: Bearer {token}", "-H", "Content-Type: application/json"]
    command = [
        "wrk",
        "-t1",
        f"-c{CONNECTIONS}",
        f"-d{seconds}",
        "--timeout",
        "60",
        "-s",
        script,
        *headers,
        url,
    ]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in out or "Socket errors" in out:
        sys.exit(f"Some requests failed:\n{out}")
    answered, took = re.search(r"(\d+) requests in ([\d.]+)s", out).groups()
    return int(answered), float(took)


def checked_rate(acknowledged, seconds, stored, in_flight):
    if not acknowledged <= stored <= acknowledged + in_flight:
        sys.exit(f"{acknowledged} rows were acknowledged, but {stored} were stored.")
    return acknowledged / seconds


def driftmend(folder, seconds, event=EVENT, batch=None, postgres=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DRIFTMEND_")}
    environment["DRIFTMEND_HOME"] = str(folder / "home")
    if postgres:
        environment["DRIFTMEND_STATE_URL"] = postgres.create_sibling().url

    def call(*arguments):
        return json.loads(
            subprocess.check_output([DRIFTMEND, *arguments, "--json"], env=environment, cwd=folder)
        )

    (folder / "contract.json").write_text(json.dumps(CONTRACT))
    (folder / "pipeline.yaml").write_text("writes: [{dataset: events}]")
    call("dataset", "create", "events", "--contract", "contract.json")
    call("event-pipeline", "create", "bench", "pipeline.yaml")
    token, port = call("token", "create", "--user", "admin")["token"], free_port()
    address = f"http://127.0.0.1:{port}"
    with serving([DRIFTMEND, "serve", "--port", str(port)], f"{address}/healthz", environment):
        body = [event] * batch if batch else event
        answered, took = wrk(folder, f"{address}/e/default/bench", token, body, seconds)
    stored = call("dataset", "show", "events")["held" if event is FAULTY else "rows"]
    return checked_rate(answered * (batch or 1), took, stored, CONNECTIONS * (batch or 1))


def datasette(folder, seconds, peers):
    path, port = folder / "data.db", free_port()
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE events (email text NOT NULL, plan text NOT NULL, seats int, total real)")
    program = [peers / "datasette"]
    token = subprocess.check_output([*program, "create-token", "root", "--secret", "s"], text=True).strip()
    address = f"http://127.0.0.1:{port}"
    with serving([*program, path, "--root", "--secret", "s", "-p", str(port)], f"{address}/-/versions.json"):
        answered, took = wrk(folder, f"{address}/data/events/-/insert", token, {"row": EVENT}, seconds)
    stored = Db("sqlite", f"sqlite:///{path}").value("SELECT count(*) FROM events")
    return checked_rate(answered, took, stored, CONNECTIONS)


def dlt(folder, seconds, peers, postgres):
    db, batches = postgres.create_sibling(), 30 * seconds
    arguments = [db.url, folder, json.dumps(EVENT), str(batches), str(BATCH)]
    quiet = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false"}
    took = float(subprocess.check_output([peers / "python", "-c", DLT, *arguments], env=quiet))
    return checked_rate(batches * BATCH, took, db.value("SELECT count(*) - 1 FROM bench.events"), 0)


def measure(contenders, runs, seconds):
    rates = {name: [] for name in contenders}
    for _ in range(runs):
        for name, contender in contenders.items():
            with tempfile.TemporaryDirectory() as folder:
                rates[name].append(contender(Path(folder), seconds))
            progress(f"  {name}: {rates[name][-1]:,.0f}/s")
    return {name: statistics.median(each) for name, each in rates.items()}


def line(title, rate, peer, peer_rate, goal):
    ratio = rate / peer_rate
    goal_text = judged(f"{ratio:.2f}x (goal {goal}x)", ratio >= goal) if goal else f"{ratio:.2f}x"
    return [title, f"{rate:,.0f}/s", f"{peer}: {peer_rate:,.0f}/s", goal_text]


def single_events(peers, postgres, runs, seconds):
    rates = measure(
        {
            "Datasette": partial(datasette, peers=peers),
            "clean": driftmend,
            "faulty": partial(driftmend, event=FAULTY),
            "PostgreSQL": partial(driftmend, postgres=postgres),
        },
        runs,
        seconds,
    )
    yield line("one event a request", rates["clean"], "Datasette", rates["Datasette"], 15)
    yield line("the same, every event faulty", rates["faulty"], "clean events", rates["clean"], 0.7)
    yield line(
        "one event a request, PostgreSQL state", rates["PostgreSQL"], "Datasette", rates["Datasette"], 15
    )


def batches(peers, postgres, runs, seconds):
    rates = measure(
        {
            "dlt": partial(dlt, peers=peers, postgres=postgres),
            "PostgreSQL": partial(driftmend, batch=BATCH, postgres=postgres),
            "embedded": partial(driftmend, batch=BATCH),
        },
        runs,
        seconds,
    )
    yield line("rows in batches of 1,000, PostgreSQL state", rates["PostgreSQL"], "dlt", rates["dlt"], 2)
    yield line("rows in batches of 1,000, embedded state", rates["embedded"], "dlt", rates["dlt"], 2)


def main():
    cases = {"single": single_events, "batches": batches}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=cases, action="append", help="Default: both.")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5, help="The length of each run.")
    options = parser.parse_args()
    peers = peer_environment("intake-peers", "datasette>=1.0a19", "uvicorn[standard]", "dlt[postgres]>=1.31")
    with Postgres(durable=True) as server:
        lines = [
            each
            for name in options.case or cases
            for each in cases[name](peers, server.admin, options.runs, options.seconds)
        ]
    print_markdown(["case", "driftmend", "beside", "ratio"], lines)


if __name__ == "__main__":
    main()
