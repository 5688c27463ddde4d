import signal

from driftmend.jobs.crew import live_workers
from driftmend.jobs.shapes import Duty, Job
from driftmend.jobs.worker import Worker
from driftmend.state import leases
from tests.servers.process import wait_until
from tests.servers.service import Service


def test_once_does_what_is_due_and_what_follows(any_state):
    waiting, done = {1}, []

    def run(state, number):
        done.append(number)
        waiting.remove(number)

    def follow(state):
        if not waiting and len(done) < 3:
            waiting.add(len(done) + 1)

    Worker(any_state, [Duty("follow", follow, 3600)], [Job("count", lambda _: list(waiting), run)]).run_once()
    assert done == [1, 2, 3]


def test_a_failing_job_neither_spins_nor_stops_the_others(state):
    tried, waiting = [], {1, 2}

    def run(state, number):
        tried.append(number)
        waiting.remove(2 // (number - 1))

    worker = Worker(state, [], [Job("divide", lambda _: list(waiting), run)])
    worker.run_once()
    assert (sorted(tried), waiting, worker.errors) == ([1, 2], {1}, 1)


def test_a_job_that_another_worker_holds_is_left_to_it(state):
    done = []
    with leases.hold(state, ["job:count:1"], "Another worker"):
        Worker(state, [], [Job("count", lambda _: [1], lambda _, number: done.append(number))]).run_once()
    assert done == []


# The job is due only for the first worker, so the second can learn of it only from the job engine.
JOB = """
import time
from driftmend.jobs import catalog
from driftmend.jobs.shapes import Job
import logging

def run(state, number):
    logging.getLogger("driftmend").info("performing")
    time.sleep({seconds})

catalog.JOBS.append(Job("slow", lambda state: {due}, run))
"""


def test_a_dead_workers_job_moves_to_another_and_sigterm_stops_that_cleanly(any_state):
    with Service("work", prelude=JOB.format(seconds=600, due=[7])) as first:
        first.logged("performing")
    with Service("work", prelude=JOB.format(seconds=0, due=[])) as second:
        second.logged("performing")
        assert len(wait_until(lambda: live_workers(any_state))) == 1
        second.process.send_signal(signal.SIGTERM)
        assert second.process.wait() == 0
    assert live_workers(any_state) == set()
