"""A server with the embedded state whose files can no longer be written."""

import resource

import httpx

from driftmend import clock
from driftmend.state.tables.pipelines import pipelines
from tests.intake.site import Site
from tests.pipelines.shop import Shop, states
from tests.servers.process import wait_until
from tests.servers.service import Service

# The disk fills when the first repair has written its rows and is about to store their old values.
FILLING = """
import datetime, resource
from driftmend.jobs import worker
from driftmend.repairs import old_values, running
from driftmend.state import leases
add = old_values.add

def filling(*arguments):
    old_values.add = add
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    return add(*arguments)

old_values.add = filling
worker._REST_AFTER_ERROR = 1
running._SHORTEST_PAUSE = datetime.timedelta(seconds=0.5)
"""


def test_a_full_disk_refuses_posts_and_writes_no_row_and_all_goes_on_when_there_is_room(
    state, cli, travel, make_db, monkeypatch
):
    monkeypatch.setenv("DRIFTMEND_LEASE_SECONDS", "3")
    shop = Shop(cli, travel, make_db("postgres"), make_db("postgres")).create("--settle", 0)
    shop.repair_all(keys=2)
    shop.damage(3)
    site = Site(state)
    site.dataset("events", number="integer")
    site.pipeline("in", {"dataset": "events"})
    statuses = []
    with (
        Service("serve", "--port", 0, prelude=FILLING) as service,
        httpx.Client(headers={"Authorization": f"Bearer {site.token}"}, trust_env=False, timeout=60) as http,
    ):
        url = f"{service.url}/e/default/in"

        def post():
            statuses.append(http.post(url, json={"number": len(statuses)}).status_code)
            return statuses[-1]

        assert post() == 202
        with state.write() as db:
            db.execute(pipelines.update().values(next_due_at=clock.now()))
        wait_until(lambda: post() == 503, "the disk to fill")
        unlocked = "SELECT count(*) FROM (SELECT FROM orders FOR UPDATE SKIP LOCKED) AS free"
        wait_until(lambda: shop.target.value(unlocked) == 300, "the repair to give up")
        assert shop.damaged() == 3
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_until(lambda: shop.do("runs")[0]["cycle"] == "completed", "the cycle to complete")
        assert post() == 202
    assert (states(shop.do("runs")[0]), shop.damaged(), shop.alerts()) == (["verified"] * 2, 0, {})
    assert set(statuses) == {202, 503}
    stored = sorted(row["number"] for row in site.rows("events"))
    assert stored == [number for number, status in enumerate(statuses) if status == 202]
