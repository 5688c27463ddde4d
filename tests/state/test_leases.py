import subprocess
import sys

import pytest

from driftmend.state import leases


def test_a_lease_is_held_by_one_at_a_time_and_whole(any_state):
    with leases.hold(any_state, ["a", "b"], "The first"):
        with (
            pytest.raises(leases.Busy, match="The first is running"),
            leases.hold(any_state, ["b", "c"], "x"),
        ):
            pass
        with any_state.read() as db:
            assert leases.held(any_state, db, "") == {"a", "b"}
    with leases.hold(any_state, ["b", "c"], "The second"), any_state.read() as db:
        assert leases.held(any_state, db, "") == {"b", "c"}


def test_a_silent_holder_loses_its_lease_and_can_tell(any_state, travel):
    with leases.hold(any_state, ["a"], "The first") as first:
        travel(seconds=leases.LEASE_SECONDS + 1)
        with leases.hold(any_state, ["a"], "The second") as second, any_state.write() as db:
            second.check(db)
            with pytest.raises(leases.LeaseLost):
                first.check(db)


def test_a_killed_process_frees_its_leases_at_once(any_state):
    script = (
        "import sys; from driftmend.state import leases, open_state\n"
        "with leases.hold(open_state(), ['a'], 'The child'): print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        with any_state.read() as db:
            assert leases.held(any_state, db, "") == {"a"}
        child.kill()
    with any_state.read() as db:
        assert leases.held(any_state, db, "") == set()
    leases.clear_dead(any_state)
    assert any_state.presence.dead() == []
    with leases.hold(any_state, ["a"], "The parent") as lease, any_state.read() as db:
        lease.check(db)
