from functools import cache

from numba_darknet.targets.cpu import pool as pools


def test_callers_get_pools_of_their_own_while_cores_are_left(monkeypatch):
    monkeypatch.setattr(pools, "usable_cores", lambda: 11)
    monkeypatch.setattr(pools, "_pools", cache(pools._pools.__wrapped__))
    first = pools.pool(5)
    assert pools.pool(5) is first
    with first._turn:
        second = pools.pool(5)
        assert second is not first
        with second._turn:
            assert pools.pool(5) in (first, second)
    assert pools.pool(5) is first
