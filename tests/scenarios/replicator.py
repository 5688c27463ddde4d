"""A small replicator that offers no position, as Debezium or a hosted service does."""

import threading
import time
from collections import deque
from contextlib import closing

HEARTBEAT = "driftmend_heartbeat"


class Replicator:
    """Polls two-column tables, `id` first, and applies each one's changes `lags[table]` seconds later.

    Like a real applier it halts when a row that it inserts is already there; `__exit__` raises that.
    """

    def __init__(self, source, target, lags):
        self.source, self.target, self.lags = source, target, lags
        self._seen = {table: dict(source.run(f"SELECT * FROM {table}")) for table in lags}
        self._queues = {table: deque() for table in lags}
        self._stop = threading.Event()
        self._error = None
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        """Deliver all that is left, then stop."""
        self._stop.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _run(self):
        try:
            with closing(self.source.connect()) as source, closing(self.target.connect()) as target:
                last = False
                while not last:
                    last = self._stop.wait(0.01)
                    self._capture(source.cursor())
                    self._apply(target.cursor(), everything=last)
        except Exception as error:
            self._error = error

    def _capture(self, cursor):
        # One statement sees all tables at one moment, so no change overtakes an older one here.
        cursor.execute(" UNION ALL ".join(f"SELECT '{table}', {table}.* FROM {table}" for table in self.lags))
        rows, now = cursor.fetchall(), time.monotonic()
        for table, old in self._seen.items():
            new = self._seen[table] = {key: value for name, key, value in rows if name == table}
            statements = [f"DELETE FROM {table} WHERE id = {key}" for key in old.keys() - new.keys()]
            for key, value in new.items():
                if key not in old:
                    statements.append(f"INSERT INTO {table} VALUES ({key}, {value})")
                elif value != old[key]:
                    column = "beat" if table == HEARTBEAT else "v"
                    statements.append(f"UPDATE {table} SET {column} = {value} WHERE id = {key}")
            self._queues[table].extend((now, statement) for statement in statements)

    def _apply(self, cursor, everything):
        now = time.monotonic()
        cursor.execute("BEGIN")
        for table, queue in self._queues.items():
            while queue and (everything or queue[0][0] + self.lags[table] <= now):
                cursor.execute(queue.popleft()[1])
        cursor.execute("COMMIT")
