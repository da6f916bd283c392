import signal
import time

import pytest

from numba_darknet.system.interrupts import deferred_interrupts


@pytest.fixture(autouse=True)
def _ctrl_c_as_on_a_terminal():
    """A job in the background starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_echo_of_a_signal_is_the_same_request_and_a_later_one_acts_at_once(monkeypatch):
    now = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with deferred_interrupts() as signalled:
        assert not signalled()
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        assert signalled()
        now = 2.0
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
