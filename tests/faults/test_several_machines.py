"""PostgreSQL state and three workers. `scripts/faults` runs every fault at every moment."""

import os
import random
from contextlib import ExitStack
from itertools import product
from types import SimpleNamespace

import pytest

from tests.faults.cluster import KEY, Cluster
from tests.faults.traps import AFTER_COMMIT, BEFORE_COMMIT, RECORDING, SCANNING
from tests.faults.workloads import Drift, Sender, open_alerts
from tests.servers.process import wait_until

SEED = int(os.environ.get("DRIFTMEND_FAULT_SEED", "1"))
ROUNDS = int(os.environ.get("DRIFTMEND_FAULT_ROUNDS", "0"))
FAULTS = ["kill", "pause", "cut", "restart-state", "restart-source", "restart-target"]
# How often a cycle is sure to come by each.
MOMENTS = {SCANNING: 12, RECORDING: 2, BEFORE_COMMIT: 4, AFTER_COMMIT: 4}
QUICK = [
    ("kill", SCANNING, 1),
    ("pause", RECORDING, 0),
    ("pause", BEFORE_COMMIT, 0),
    ("pause", BEFORE_COMMIT, 3),
    ("kill", AFTER_COMMIT, 1),
    ("restart-state", AFTER_COMMIT, 2),
    ("restart-target", BEFORE_COMMIT, 2),
    ("restart-source", SCANNING, 2),
    ("cut", BEFORE_COMMIT, 1),
]


def long_set():
    chance = random.Random(SEED)
    cases = [(fault, at, chance.randrange(MOMENTS[at])) for fault, at in product(FAULTS * ROUNDS, MOMENTS)]
    return chance.sample(cases, len(cases))


@pytest.fixture(scope="module")
def started():
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DRIFTMEND_SECRET_KEY", KEY)
            cluster = Cluster(stack)
        drift, sender = Drift(cluster, random.Random(SEED)), Sender(cluster.state)
        cluster.start()
        sender.start([each.url for each in cluster.web])
        stack.callback(sender.stop)
        yield SimpleNamespace(cluster=cluster, drift=drift, sender=sender)


@pytest.fixture
def running(started):
    started.cluster.await_workers()
    yield started
    print(started.cluster.logs())


@pytest.mark.parametrize(("fault", "moment", "passes"), long_set() or QUICK)
def test_a_fault_changes_no_outcome(running, fault, moment, passes):
    cluster, work = running.cluster, running.drift
    cluster.traps.arm(moment, passes)
    work.begin()
    cluster.strike(fault, cluster.traps.victim())
    work.await_end()
    cluster.wake()
    work.check(in_one_run=fault in ("kill", "pause", "restart-state"))
    running.sender.check()
    wait_until(lambda: not open_alerts(cluster.state), "every alert to close")
