"""PostgreSQL state and three workers. `scripts/faults` runs every fault at every moment."""

import os
import random
from contextlib import ExitStack
from itertools import product
from types import SimpleNamespace

import pytest

from tests.faults.cluster import KEY, Cluster
from tests.faults.traps import AFTER_COMMIT, APPLYING, BEFORE_COMMIT, CAPTURING, RECORDING, SCANNING
from tests.faults.workloads import Changes, Drift, Sender, open_alerts
from tests.servers.process import wait_until

SEED = int(os.environ.get("DRIFTMEND_FAULT_SEED", "1"))
ROUNDS = int(os.environ.get("DRIFTMEND_FAULT_ROUNDS", "0"))
FAULTS = ["kill", "pause", "cut", "restart-state", "restart-source", "restart-target"]
# Each workload's moments, and how often it is sure to come by them.
MOMENTS = [
    ("drift", SCANNING, 12),
    ("drift", RECORDING, 2),
    ("drift", BEFORE_COMMIT, 4),
    ("drift", AFTER_COMMIT, 4),
    *product(["log", "trigger"], [CAPTURING], [1]),
    *product(["log", "trigger"], [APPLYING], [2]),
]
QUICK = [
    ("kill", "drift", SCANNING, 1),
    ("pause", "drift", SCANNING, 7),
    ("pause", "drift", BEFORE_COMMIT, 0),
    ("pause", "drift", BEFORE_COMMIT, 3),
    ("kill", "drift", AFTER_COMMIT, 1),
    ("kill", "log", APPLYING, 0),
    ("pause", "log", APPLYING, 1),
    ("pause", "log", CAPTURING, 0),
    ("restart-state", "drift", AFTER_COMMIT, 2),
    ("restart-target", "drift", BEFORE_COMMIT, 2),
    ("restart-source", "drift", SCANNING, 2),
    ("cut", "trigger", APPLYING, 0),
]


def long_set():
    chance = random.Random(SEED)
    every = product(FAULTS * ROUNDS, MOMENTS)
    cases = [(fault, work, moment, chance.randrange(times)) for fault, (work, moment, times) in every]
    return chance.sample(cases, len(cases))


@pytest.fixture(scope="module")
def started():
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DRIFTMEND_SECRET_KEY", KEY)
            cluster = Cluster(stack)
        chance, sender = random.Random(SEED), Sender(cluster.state)
        streams = {capture: Changes(cluster, chance, capture) for capture in ("log", "trigger")}
        workloads = {"drift": Drift(cluster, chance), **streams}
        cluster.start()
        for stream in streams.values():
            stream.await_copies()
        sender.start([each.url for each in cluster.web])
        stack.callback(sender.stop)
        yield SimpleNamespace(cluster=cluster, workloads=workloads, sender=sender)


@pytest.fixture
def running(started):
    started.cluster.await_workers()
    yield started
    print(started.cluster.logs())


@pytest.mark.parametrize(("fault", "workload", "moment", "passes"), long_set() or QUICK)
def test_a_fault_changes_no_outcome(running, fault, workload, moment, passes):
    cluster, work = running.cluster, running.workloads[workload]
    cluster.traps.arm(moment, passes)
    work.begin()
    cluster.strike(fault, cluster.traps.victim())
    work.await_end()
    cluster.wake()
    work.check(in_one_run=fault in ("kill", "pause", "restart-state"))
    running.sender.check()
    wait_until(lambda: not open_alerts(cluster.state), "every alert to close")
