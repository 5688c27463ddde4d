"""A compare can be slowed down and stopped, and leaves nothing behind on the server."""

import signal
import subprocess
import sys
import time
from contextlib import closing

from tests.cases.pairs import MATCH, SERVERS, like_pairs, verdict
from tests.servers.process import wait_until

CREATE = "CREATE TABLE t (id int PRIMARY KEY)"
WAITING = {
    "postgres": "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    " AND wait_event_type = 'Lock'",
    "mysql": "SELECT count(*) FROM information_schema.processlist WHERE db = database()"
    " AND state LIKE 'Waiting for table%'",
}


@like_pairs(["postgres", "sqlite"])
def test_the_throttle_slows_a_compare_down(pair):
    pair.both(CREATE, "INSERT INTO t VALUES " + ", ".join(f"({n})" for n in range(3000)))
    began = time.monotonic()
    assert verdict(pair.compare("--throttle", 2000)) == MATCH
    assert time.monotonic() - began > 0.7


@like_pairs(SERVERS)
def test_ctrl_c_ends_the_command_and_its_queries(pair):
    pair.both(CREATE, "INSERT INTO t VALUES (1)")
    waiting = WAITING[pair.source.engine]
    lock = ["BEGIN", "LOCK TABLE t"] if pair.source.engine == "postgres" else ["LOCK TABLES t WRITE"]
    with closing(pair.source.connect()) as migration:
        for statement in lock:
            migration.cursor().execute(statement)
        with subprocess.Popen(
            [sys.executable, "-m", "driftmend", "compare", pair.source.url, pair.target.url],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A test run in the background would pass on that the signal is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                wait_until(lambda: pair.source.value(waiting), "the compare to wait for the lock")
                process.send_signal(signal.SIGINT)
                out, err = process.communicate(timeout=30)
            finally:
                process.kill()
        assert (process.returncode not in (0, 1), out) == (True, "")
        assert "Traceback" not in err
        wait_until(lambda: not pair.source.value(waiting), "its query to end", timeout=15)
