import threading
import time

import pytest

from mgsim.cuda.turns import Turns


@pytest.mark.slow
def test_a_thread_does_not_lose_patience_while_another_is_within_a_long_call():
    turns, calls = Turns(1.0, None), []

    def late_rank():
        with turns:
            time.sleep(1.2)
        time.sleep(0.02)
        with turns:
            calls.append("collective")

    thread = threading.Thread(target=late_rank)
    with turns:
        thread.start()
        has_called = turns.until(lambda: bool(calls))
    thread.join()
    assert has_called
