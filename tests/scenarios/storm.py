"""An application that keeps writing while a test or a benchmark looks."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.servers.process import wait_until


class Storm:
    """Runs the statements of `transaction(rng, number)` about `rate` times a second, until the block ends."""

    def __init__(self, db, transaction, rate=300, writers=1):
        self.db = db
        self.transaction = transaction
        self._interval = writers / rate
        self._counts = [0] * writers
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(writers)

    @property
    def committed(self):
        return sum(self._counts)

    def __enter__(self):
        self._writers = [self._pool.submit(self._write, at) for at in range(len(self._counts))]
        wait_until(lambda: self.committed >= 30 or any(each.done() for each in self._writers), "writes")
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for writer in self._writers:
            writer.result()

    def _write(self, writer):
        rng = random.Random(writer)
        with closing(self.db.connect()) as connection:
            cursor = connection.cursor()
            due = time.monotonic()
            while not self._stop.wait(max(0, due - time.monotonic())):
                statements = self.transaction(rng, self._counts[writer] + 1)
                for statement in ["BEGIN", *statements, "COMMIT"] if len(statements) > 1 else statements:
                    cursor.execute(statement)
                self._counts[writer] += 1
                # After a stall it makes up a tenth of a second at most.
                due = max(due + self._interval, time.monotonic() - 0.1)
