import signal
import threading

import pytest

from mgsim.support import background


def test_ctrl_c_does_not_wait_for_the_call():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    may_end, threads = threading.Event(), []

    def long_call():
        threads.append(threading.current_thread())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        may_end.wait()

    try:
        with pytest.raises(KeyboardInterrupt):
            background.interruptibly(long_call)
        assert background.is_running()
    finally:
        may_end.set()
        signal.signal(signal.SIGINT, handler)
    threads[0].join()
    assert not background.is_running()


def test_the_caller_gets_the_result_or_the_error():
    assert background.interruptibly(divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        background.interruptibly(divmod, 7, 0)
